#include "pipeline/benchmark.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "pipeline/executor.h"
#include "python/bindings/bindings.h"

namespace pipeline::python {
namespace {

void MakeBenchmarkTimer(BenchmarkTimer* self, double step_ms, int64_t passes,
                        std::optional<int64_t> max_batches,
                        std::optional<double> max_seconds) {
  new (self) BenchmarkTimer({step_ms, passes, max_batches, max_seconds});
}

std::pair<std::string, std::string> FinishBenchmark(BenchmarkTimer& timer) {
  const BenchmarkResult result = timer.Finish();
  return {result.ToJson(), result.ToString()};
}

}  // namespace

void BindBenchmark(nb::module_& module) {
  // These keep the GIL: to hand it over would add to what is measured.
  nb::class_<BenchmarkTimer>(module, "BenchmarkTimer")
      .def("__init__", &MakeBenchmarkTimer, nb::arg(), nb::arg(),
           nb::arg().none(), nb::arg().none())
      .def("begin_step", &BenchmarkTimer::BeginStep)
      .def("end_step", &BenchmarkTimer::EndStep)
      .def("end_pass", &BenchmarkTimer::EndPass)
      .def("finish", &FinishBenchmark);
  module.def("default_threads", &DefaultThreads);
  module.def("usable_cpus", &UsableCpus);
}

}  // namespace pipeline::python
