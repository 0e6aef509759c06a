#include "pipeline/dataset.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "python/bindings/batching.h"
#include "python/bindings/bindings.h"
#include "python/bindings/gil.h"
#include "python/bindings/tensors.h"

namespace pipeline::python {
namespace {

nb::list Fields(const Dataset& dataset) {
  nb::list fields;
  for (const Field& field : dataset.fields()) {
    fields.append(nb::make_tuple(
        field.name, std::string(DTypeName(field.dtype)), field.shape));
  }
  return fields;
}

nb::dict RolesByName(const Dataset& dataset) {
  static constexpr std::array kNames = {"values", "packed", "row_mask",
                                        "cumulative_lengths"};
  nb::dict roles;
  for (const auto& [name, role] : dataset.roles())
    roles[nb::cast(name)] = kNames.at(static_cast<size_t>(role));
  return roles;
}

nb::list Graph(const Dataset& dataset) {
  nb::list ops;
  for (const GraphOpCreation& op : dataset.Graph()) {
    ops.append(ToBytes(op.Serialize()));
  }
  return ops;
}

}  // namespace

void BindDataset(nb::module_& module) {
  nb::class_<Dataset> dataset(module, "Dataset");
  dataset.def("fields", &Fields)
      .def("roles", &RolesByName)
      .def("graph", &Graph)
      .def(
          "shuffle",
          [](const Dataset& self, int64_t window, uint64_t seed,
             const Location& at) { return self.Shuffle(window, {seed}, at); },
          ReleaseGil())  // It may read its sources' first records.
      .def("parse_example",
           [](const Dataset& self, const nb::dict& features,
              const Location& at) {
             return self.ParseExample(ToFeatures(features), at);
           })
      .def("parse_sequence_example",
           [](const Dataset& self, const nb::dict& context,
              const nb::dict& sequences, bool allow_missing,
              const std::map<std::string, std::string>& step_lengths,
              const Location& at) {
             return self.ParseSequenceExample(
                 ToFeatures(context), ToFeatures(sequences),
                 {allow_missing, step_lengths}, at);
           })
      .def("decode_raw", [](const Dataset& self, const std::string& field,
                            const std::string& dtype, const Shape& shape,
                            const Location& at) {
        return self.DecodeRaw(field, ParseDType(dtype), shape, at);
      });
  BindBatching(dataset);
}

}  // namespace pipeline::python
