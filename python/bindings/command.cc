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

int RunCommand(const std::vector<std::string>& arguments, nb::handle reader) {
  const auto read_parquet = [reader](const cli::ParquetRequest& request) {
    const nb::gil_scoped_acquire locked;
    const nb::object result =
        reader(request.files, request.only, request.columns, request.defaults,
               request.max_shards);
    if (nb::isinstance<Dataset>(result)) return nb::cast<Dataset>(result);
    throw Error(CodeNamed(nb::cast<std::string>(result[0])),
                nb::cast<std::string>(result[1]));
  };
  const WithoutGil unlocked;
  return cli::RunCommand(arguments, read_parquet);
}

}  // namespace

void BindCommand(nb::module_& module) {
  module.def("run_command", &RunCommand);
}

}  // namespace pipeline::python
