// Stands in for the command in a Python package that is built without it.

#include "cli/command.h"
#include "pipeline/error.h"

namespace pipeline::cli {

int RunCommand(const std::vector<std::string>& /*arguments*/,
               const PythonFormats& /*python_formats*/) {
  throw Error(Code::kFailedPrecondition,
              "infeed was built without its command, which needs CLI11 and "
              "-Dcli=enabled.");
}

}  // namespace pipeline::cli
