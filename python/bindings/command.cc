#include "python/bindings/command.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/vector.h>

#include "cli/command.h"
#include "python/bindings/errors.h"
#include "python/bindings/gil.h"

namespace pipeline::python {
namespace {

template <typename Result, typename... Arguments>
Result CallForCommand(nb::handle function, const Arguments&... arguments) {
  const nb::gil_scoped_acquire locked;
  try {
    return nb::cast<Result>(function(arguments...));
  } catch (const nb::python_error& error) {
    RethrowFromPython(error);
  }
}

int RunCommand(const std::vector<std::string>& arguments, nb::handle lister,
               nb::handle reader) {
  const auto list = [lister](const cli::ParquetRequest& request) {
    return CallForCommand<std::vector<std::string>>(lister, request.files,
                                                    request.max_shards);
  };
  const auto read = [reader](const cli::ParquetRequest& request) {
    return CallForCommand<Dataset>(reader, request.files, request.only,
                                   request.columns, request.defaults,
                                   request.max_shards);
  };
  const WithoutGil unlocked;
  return cli::RunCommand(arguments, {list, read});
}

}  // namespace

void BindCommand(nb::module_& module) {
  module.def("run_command", &RunCommand);
}

}  // namespace pipeline::python
