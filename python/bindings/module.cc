#include "python/bindings/bindings.h"
#include "python/bindings/gil.h"

NB_MODULE(_core, module) {
  using namespace pipeline::python;  // NOLINT(google-build-using-namespace)
  // What a daemon thread holds at exit is never freed, and that is no fault.
  nb::set_leak_warnings(false);
  module.attr("__version__") = INFEED_VERSION;
  BindErrors();
  BindTensors(module);
  BindDLPack(module);
  BindBenchmark(module);
  BindFiles(module);
  BindFileSystem(module);
  BindExample(module);
  BindDataset(module);
  BindCall(module);
  PrepareForForeignThreads();
  BindLoader(module);
  BindGraph(module);
  BindParquet(module);
  BindQueue(module);
  BindAsyncCall(module);
  BindCommand(module);
  BindReader(module);
  BindRunner(module);
  BindTokenizer(module);
  BindWorkers(module);
}
