#include "python/bindings/ranks.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "pipeline/dataset.h"
#include "pipeline/index.h"
#include "python/bindings/errors.h"
#include "python/bindings/foreign_threads.h"
#include "python/bindings/gil.h"

namespace pipeline::python {
namespace {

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

AllReduce ToAllReduce(nb::handle function) {
  return [function](std::span<int64_t> values) {
    const WithGil locked;
    try {
      const auto maxima = nb::cast<std::vector<int64_t>>(Call(
          function, nb::make_tuple(std::vector(values.begin(), values.end()))));
      std::copy_n(maxima.begin(), std::min(maxima.size(), values.size()),
                  values.begin());
    } catch (const nb::python_error& error) {
      std::rethrow_exception(CarryCallbackException(error));
    }
  };
}

void BindRanks(nb::module_& module) {
  nb::enum_<Even>(module, "Even")
      .value("stop", Even::kStop)
      .value("pad", Even::kPad);
  module.def("build_index", &BuildIndexes, nb::arg(), nb::arg().none(),
             nb::arg().none());
}

}  // namespace pipeline::python
