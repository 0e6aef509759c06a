// The command line, parsed.

#ifndef PIPELINE_CLI_ARGUMENTS_H_
#define PIPELINE_CLI_ARGUMENTS_H_

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cli/input.h"
#include "cli/subcommands.h"

namespace pipeline::cli {

// `infeed index`: builds ahead of time what a global shuffle reads through.
struct IndexingOptions {
  std::optional<int> threads;
};

// `infeed graph`: the ops in a tfdbg2 dump.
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
