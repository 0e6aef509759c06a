#include "pipeline/runner.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "python/bindings/bindings.h"
#include "python/bindings/gil.h"

namespace pipeline::python {
namespace {

// Python's producers run on Python's threads; this is the one native kind.
QueueRunner MakeFilenames(const std::vector<std::string>& files,
                          std::optional<int64_t> epochs, bool shuffle,
                          uint64_t seed, int64_t capacity, const Location& at) {
  return FilenameProducer(files, {epochs, shuffle, seed, capacity}, at);
}

// Until the names run out or the queue is closed.
void Run(QueueRunner& runner) {
  Coordinator coordinator(ThreadExecutor(1));
  runner.Start(coordinator);
  coordinator.Join();
}

}  // namespace

void BindRunner(nb::module_& module) {
  nb::class_<QueueRunner>(module, "Runner")
      .def("queue", [](const QueueRunner& self) { return self.queue(); })
      .def("run", &Run, ReleaseGil());
  module.def("filename_producer", &MakeFilenames, nb::arg(), nb::arg().none(),
             nb::arg(), nb::arg(), nb::arg(), nb::arg(), ReleaseGil());
}

}  // namespace pipeline::python
