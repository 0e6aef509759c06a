#include "python/bindings/command.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/vector.h>

#include "cli/command.h"
#include "pipeline/error.h"
#include "python/bindings/gil.h"

namespace pipeline::python {
namespace {

Code CodeNamed(std::string_view name) {
  for (int code = 1; code <= static_cast<int>(Code::kDataLoss); ++code) {
    if (CodeName(static_cast<Code>(code)) == name)
      return static_cast<Code>(code);
  }
  return Code::kUnknown;
}

// The function returns a Result, or a tuple of an error's code and message.
template <typename Result, typename... Arguments>
Result CallForCommand(nb::handle function, const Arguments&... arguments) {
  const nb::gil_scoped_acquire locked;
  const nb::object result = function(arguments...);
  if (!nb::isinstance<nb::tuple>(result)) return nb::cast<Result>(result);
  throw Error(CodeNamed(nb::cast<std::string>(result[0])),
              nb::cast<std::string>(result[1]));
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
