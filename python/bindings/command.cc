// The infeed command, for `python -m infeed`.

#include <nanobind/stl/map.h>
#include <nanobind/stl/vector.h>

#include "cli/command.h"
#include "python/bindings/errors.h"
#include "python/bindings/gil.h"

namespace pipeline::python {
namespace {

template <typename Result, typename... Arguments>
Result CallForCommand(nb::handle function, const Arguments&... arguments) {
  return InPython([&] { return nb::cast<Result>(function(arguments...)); });
}

// `readers` has, by a format's name, the functions that list and open its
// files.
int RunCommand(const std::vector<std::string>& arguments,
               const nb::dict& readers) {
  using Names = cli::PythonFormat::Names;
  cli::PythonFormats formats;
  for (const auto [name, functions] : readers) {
    const nb::handle list = functions[0];
    const nb::handle open = functions[1];
    formats[nb::cast<std::string>(name)] = {
        [list](const Names& specs, const FormatOptions& options) {
          return CallForCommand<Names>(list, specs, options.source.max_shards);
        },
        [open](const Names& specs, const Names& only,
               const FormatOptions& options) {
          return CallForCommand<Dataset>(open, specs, only, options.columns,
                                         options.defaults,
                                         options.source.max_shards);
        }};
  }
  const WithoutGil unlocked;
  return cli::RunCommand(arguments, formats);
}

}  // namespace

void BindCommand(nb::module_& module) {
  module.def("run_command", &RunCommand);
}

}  // namespace pipeline::python
