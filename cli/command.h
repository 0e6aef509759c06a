// The infeed command, for the stand-alone program and for Python's to call.

#ifndef PIPELINE_CLI_COMMAND_H_
#define PIPELINE_CLI_COMMAND_H_

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "pipeline/file_format.h"

namespace pipeline::cli {

// A format that only Python can read, since it takes pyarrow.
struct PythonFormat {
  using Names = std::vector<std::string>;

  // The names of those files among the specs that are the table's own.
  std::function<Names(const Names& specs, const FormatOptions&)> list{};
  // Reads `only` those of them, or all if it is empty.
  std::function<Dataset(const Names& specs, const Names& only,
                        const FormatOptions&)>
      open{};
};
using PythonFormats =
    std::map<std::string, PythonFormat, std::less<>>;  // By name.

// `arguments` are those after the program's name. Returns the exit status, or
// ends the process by the signal that interrupted it.
int RunCommand(const std::vector<std::string>& arguments,
               const PythonFormats& python_formats = {});

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_COMMAND_H_
