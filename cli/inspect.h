// `infeed inspect`: what is in some files.

#ifndef PIPELINE_CLI_INSPECT_H_
#define PIPELINE_CLI_INSPECT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/input.h"
#include "cli/survey.h"
#include "pipeline/compression.h"
#include "pipeline/error.h"

namespace pipeline::cli {

struct InspectOptions {
  int64_t limit = INT64_MAX;  // Records.
};

struct InspectedFile {
  std::string name;
  int64_t bytes = 0;
  std::optional<Compression> compression{};  // Unless it could not be told.
  int64_t records = 0;
  std::optional<Error> error{};  // What ended the reading early.

  // False if not even one record could be read from it.
  bool HasFormat() const { return records > 0 || !error; }
};

struct Inspection {
  const FileFormat* format = nullptr;
  std::vector<InspectedFile> files;  // Those that were opened.
  Survey survey;
  bool limited = false;  // There are records or files beyond the limit.
};

// A file that is damaged does not keep the others from being read.
Inspection Inspect(const Input& input, const InspectOptions& options);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_INSPECT_H_
