#include "pipeline/dataset.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "pipeline/index.h"
#include "pipeline/internal/overview.h"
#include "pipeline/internal/progress.h"
#include "python/bindings/bindings.h"
#include "python/bindings/gil.h"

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
                                        "cumulative_lengths", "targets"};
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

nb::tuple SummarizedFiles(const Dataset& dataset) {
  const internal::FileSummary summary = internal::SummarizeFiles(dataset);
  return nb::make_tuple(summary.first, summary.files, summary.bytes);
}

nb::tuple ProgressTuple(internal::SlowWork work) {
  const internal::Progress progress = internal::ProgressOf(work);
  return nb::make_tuple(progress.bytes, progress.total_bytes,
                        progress.elements);
}

nb::tuple BuildIndexes(const Dataset& dataset, std::optional<int> threads,
                       nb::handle on_progress) {
  IndexSummary summary;
  {
    const WithoutGil unlocked;
    const auto report = [&](int64_t done, int64_t total) {
      unlocked.CheckSignals();
      const WithGil locked;
      if (!on_progress.is_none())
        Call(on_progress, nb::make_tuple(done, total));
    };
    summary = BuildIndex(dataset, {.threads = threads, .on_progress = report});
  }
  return nb::make_tuple(summary.files, summary.files_indexed, summary.records,
                        summary.index_bytes);
}

}  // namespace

void BindDataset(nb::module_& module) {
  nb::class_<Dataset>(module, "Dataset")
      .def("fields", &Fields)
      .def("roles", &RolesByName)
      .def("graph", &Graph)
      .def("files", &SummarizedFiles)
      .def("length", &internal::LengthOf)
      .def("lengths_from_indexes", &internal::LengthsFromIndexes, ReleaseGil());
  module.def("indexing_progress",
             [] { return ProgressTuple(internal::SlowWork::kIndexing); });
  module.def("counting_progress",
             [] { return ProgressTuple(internal::SlowWork::kCounting); });
  module.def(
      "find_classes",
      [](const std::vector<std::string>& files) { return FindClasses(files); },
      ReleaseGil());

  module.def("build_index", &BuildIndexes, nb::arg(), nb::arg().none(),
             nb::arg().none());
}

}  // namespace pipeline::python
