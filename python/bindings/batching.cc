// The stages that batch and pack. Their options come as dicts, in which an
// absent key leaves the library's default.

#include "python/bindings/batching.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

namespace pipeline::python {
namespace {

using Names = std::vector<std::string>;
using Numbers = std::vector<int64_t>;

BatchOptions ToBatchOptions(const nb::dict& given) {
  BatchOptions options;
  Take(given, "pad", options.pad);
  Take(given, "pad_by_field", options.pad_by_field);
  Take(given, "shapes", options.shapes);
  Take(given, "multiple_of", options.multiple_of);
  Take(given, "multiple_of_by_field", options.multiple_of_by_field);
  Take(given, "lengths", options.lengths);
  Take(given, "masks", options.masks);
  Take(given, "drop_remainder", options.drop_remainder);
  Take(given, "valid", options.valid);
  Take(given, "ragged", options.ragged);
  Take(given, "max_batch_bytes", options.max_batch_bytes);
  if (nb::cast<bool>(given["left"])) options.side = Side::kLeft;
  return options;
}

Dataset Batch(const Dataset& self, int64_t size, const nb::dict& given,
              const Location& at) {
  return self.Batch(size, ToBatchOptions(given), at);
}

Dataset Bucket(const Dataset& self, const Names& fields,
               const Numbers& boundaries, const Numbers& sizes,
               const nb::dict& given, const Location& at) {
  BucketOptions options = {.batch = ToBatchOptions(given)};
  Take(given, "pad_to_boundary", options.pad_to_boundary);
  Take(given, "max_wait", options.max_wait);
  Take(given, "axis", options.axis);
  return self.Bucket(fields, boundaries, sizes, options, at);
}

Dataset BatchByLength(const Dataset& self, const Names& fields, int64_t budget,
                      const nb::dict& given, const Location& at) {
  BatchByLengthOptions options = {.batch = ToBatchOptions(given)};
  Take(given, "window", options.window);
  Take(given, "seed", options.seed);
  Take(given, "max_size", options.max_size);
  Take(given, "axis", options.axis);
  const auto too_long = nb::cast<std::string>(given["too_long"]);
  if (too_long == "drop") options.too_long = TooLong::kDrop;
  if (too_long == "alone") options.too_long = TooLong::kAlone;
  return self.BatchByLength(fields, budget, options, at);
}

Dataset Pack(const Dataset& self, const Names& fields, int64_t length,
             bool split, const nb::dict& given, const Location& at) {
  PackOptions options;
  Take(given, "pad", options.pad);
  Take(given, "pad_by_field", options.pad_by_field);
  Take(given, "positions", options.positions);
  Take(given, "segments", options.segments);
  Take(given, "first", options.first);
  Take(given, "cumulative_lengths", options.cumulative_lengths);
  Take(given, "window", options.window);
  return self.Pack(fields, length, split ? PackSplit::kYes : PackSplit::kNo,
                   options, at);
}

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

void BindBatching(nb::class_<Dataset>& dataset) {
  dataset.def("batch", &Batch)
      .def("bucket", &Bucket)
      .def("batch_by_length", &BatchByLength)
      .def("pack", &Pack);
}

}  // namespace pipeline::python
