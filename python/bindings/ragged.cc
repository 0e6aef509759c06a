#include "python/bindings/ragged.h"

namespace pipeline::python {
namespace {

// Views of consecutive parts of `values`. Null if the shapes do not add up.
nb::object ToRows(const Tensor& values, const Tensor& shapes,
                  const Convert& convert) {
  if (shapes.dtype() != DType::kInt64 || shapes.rank() != 2) return {};
  const int64_t* sizes = shapes.flat<int64_t>().data();
  int64_t first = 0;
  nb::list rows;
  for (int64_t i = 0; i < shapes.dim(0); ++i, sizes += shapes.dim(1)) {
    const Tensor like(values.dtype(), Shape(sizes, sizes + shapes.dim(1)),
                      nullptr, nullptr);
    if (like.size() > values.size() - first) return {};
    rows.append(convert(values.View(first, like.shape())));
    first += like.size();
  }
  return first == values.size() ? nb::object(std::move(rows)) : nb::object();
}

}  // namespace

void ListRaggedRows(const Element& element, nb::dict& fields,
                    const Convert& convert) {
  const std::vector<Field>& all = element.fields();
  for (size_t i = 0; i < all.size(); ++i) {
    const std::string& name = all[i].name;
    if (!name.ends_with(kShapesSuffix)) continue;
    const std::string owner =
        name.substr(0, name.size() - kShapesSuffix.size());
    if (!fields.contains(nb::cast(owner))) continue;
    const nb::object rows =
        ToRows(element[owner], element.tensors()[i], convert);
    if (!rows.is_valid()) continue;
    fields[nb::cast(owner)] = rows;
    nb::del(fields[nb::cast(name)]);
  }
}

}  // namespace pipeline::python
