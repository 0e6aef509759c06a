// The native stages that edit or choose records, and the sources that read no
// files.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "pipeline/array_view.h"
#include "pipeline/dataset.h"
#include "python/bindings/bindings.h"
#include "python/bindings/gil.h"
#include "python/bindings/tensors.h"

namespace pipeline::python {
namespace {

using Names = std::vector<std::string>;

// Of a packed tensor, whose array of numbers may have any strides.
ArrayView ToArrayView(std::string name, nb::handle packed) {
  const DType dtype = ParseDType(nb::cast<std::string>(packed[0]));
  if (IsString(dtype)) {
    const Tensor strings = ToTensor(packed);
    return {std::move(name), dtype, strings.shape(), strings.data(),
            strings.owner()};
  }
  const nb::object array = packed[2];
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_STRIDES) != 0)
    throw nb::python_error();
  const void* data = buffer.buf;
  PyBuffer_Release(&buffer);
  return {std::move(name),
          dtype,
          nb::cast<Shape>(packed[1]),
          data,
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

}  // namespace

void BindStages(nb::module_& module) {
  nb::borrow<nb::class_<Dataset>>(nb::type<Dataset>())
      .def("split",
           [](const Dataset& self, const std::vector<double>& weights,
              uint64_t seed, const std::string& field, bool by_position,
              size_t part, const Location& at) {
             SplitOptions options = {.seed = seed};
             if (!field.empty()) options.by = field;
             if (by_position) options.by = kPosition;
             return self.Split(weights, options, at).at(part);
           })
      .def("repeat", &Dataset::Repeat, nb::arg().none(), nb::arg())
      .def("take", &Dataset::Take)
      .def(
          "skip",
          [](const Dataset& self, int64_t n, bool allow_shuffled,
             const Location& at) { return self.Skip(n, {allow_shuffled}, at); })
      .def("skip_errors", &Dataset::SkipErrors)
      .def(
          "filter_length",
          [](const Dataset& self, const std::string& field, int64_t min,
             std::optional<int64_t> max, std::optional<int64_t> axis,
             const Location& at) {
            return self.FilterLength(field, {min, max, axis}, at);
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg())
      .def(
          "truncate",
          [](const Dataset& self, const Names& fields, int64_t length,
             std::optional<int64_t> axis, const Location& at) {
            return self.Truncate(fields, length, {axis}, at);
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("cast",
           [](const Dataset& self, const std::string& field,
              const std::string& dtype, const Location& at) {
             return self.Cast(field, ParseDType(dtype), at);
           })
      .def("select", &Dataset::Select)
      .def("rename", &Dataset::Rename);
  module.def("from_arrays", &Arrays);
  module.def("from_queue", &FromQueue);
  module.def("concatenate", &Concatenate);
  module.def("mix", [](const std::vector<Dataset>& datasets,
                       const std::vector<double>& weights, uint64_t seed,
                       const std::string& until, const std::string& source,
                       const Names& names, const Location& at) {
    MixOptions options = {.seed = seed, .source = source, .names = names};
    if (until == "all") options.until = Until::kAll;
    if (until == "first") options.until = Until::kFirst;
    return Mix(datasets, weights, options, at);
  });
}

}  // namespace pipeline::python
