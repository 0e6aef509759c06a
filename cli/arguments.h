// The command line, parsed.

#ifndef PIPELINE_CLI_ARGUMENTS_H_
#define PIPELINE_CLI_ARGUMENTS_H_

#include <string>
#include <variant>
#include <vector>

#include "cli/bench.h"
#include "cli/convert.h"
#include "cli/index.h"
#include "cli/input.h"
#include "cli/inspect.h"
#include "cli/verify.h"

namespace pipeline::cli {

struct GraphOptions {
  std::string folder;
  bool dot = false;
};

struct Help {
  std::string text;
  bool asked_for = false;
};

struct Request {
  std::variant<Help, BenchOptions, InspectOptions, VerifyOptions,
               ConvertOptions, IndexingOptions, GraphOptions>
      options;
  InputOptions input;
  bool json = false;
};

// Throws UsageError.
Request ParseArguments(const std::vector<std::string>& arguments);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_ARGUMENTS_H_
