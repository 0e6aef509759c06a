// The sources that read arrays and queues.

#include <nanobind/stl/vector.h>

#include <map>
#include <utility>

#include "pipeline/array_view.h"
#include "pipeline/dataset.h"
#include "python/bindings/call.h"
#include "python/bindings/gil.h"
#include "python/bindings/tensors.h"

namespace pipeline::python {
namespace {

// A view of a packed tensor, whose array of numbers may have any strides.
ArrayView ToArrayView(std::string name, nb::handle packed) {
  const DType dtype = ParseDType(nb::cast<std::string>(packed[0]));
  if (IsString(dtype)) {
    const Tensor strings = ToTensor(packed);
    return {std::move(name), dtype, strings.shape(), strings.data(),
            strings.owner()};
  }
  const nb::object array = packed[2];
  return {std::move(name),
          dtype,
          nb::cast<Shape>(packed[1]),
          ArrayData(array, PyBUF_STRIDES),
          KeepAlive(array),
          nb::cast<std::vector<int64_t>>(array.attr("strides"))};
}

// Each column is a packed tensor and a list of packed rows. If there are rows,
// which differ in size, a record of the tensor starts with the index of one,
// and a native map puts that in its place.
Dataset Arrays(const nb::dict& columns, const Location& at) {
  std::vector<ArrayView> arrays;
  auto ragged = std::make_shared<std::map<size_t, Tuple>>();
  for (const auto [key, column] : columns) {
    for (const nb::handle row : nb::cast<nb::list>(column[1])) {
      (*ragged)[arrays.size()].push_back(ShareTensor(row));
    }
    arrays.push_back(ToArrayView(nb::cast<std::string>(key), column[0]));
  }
  Dataset dataset = FromArrayViews(std::move(arrays), at);
  if (ragged->empty()) return dataset;

  auto fields = std::make_shared<std::vector<Field>>(dataset.fields());
  for (const auto& [index, rows] : *ragged) {
    Field& field = (*fields)[index];
    field.dtype = rows.at(0).dtype();
    field.shape = rows[0].shape();
    for (const Tensor& row : rows) {
      for (size_t axis = 0; axis < field.shape.size(); ++axis) {
        if (row.shape().at(axis) != field.shape[axis]) field.shape[axis] = -1;
      }
    }
  }
  return dataset.Map(
      [ragged, fields](Element record) {
        Tuple& tensors = record.tensors();
        for (const auto& [index, rows] : *ragged) {
          tensors[index] = rows[tensors[index].flat<int64_t>()[0]];
        }
        return Element(fields, std::move(tensors));
      },
      {.fields = *fields, .is_source = true}, at);
}

const Factory kFromArrays("from_arrays", [](CallReader& call) {
  const WithGil locked;
  const nb::object columns = HeldArgument(call, "arrays").attr("value");
  return Arrays(nb::cast<nb::dict>(columns), call.at());
});

const Factory kFromQueue("from_queue", [](CallReader& call) {
  const WithGil locked;
  return FromQueue(nb::cast<Queue>(HeldArgument(call, "queue").attr("value")),
                   call.Get<std::vector<std::string>>("names"), call.at());
});

}  // namespace
}  // namespace pipeline::python
