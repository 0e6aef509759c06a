// `infeed verify`: every damaged record in some files.

#ifndef PIPELINE_CLI_VERIFY_H_
#define PIPELINE_CLI_VERIFY_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/input.h"
#include "cli/media.h"
#include "pipeline/loader.h"

namespace pipeline::cli {

struct VerifyOptions {
  std::optional<int> threads;
  int64_t max_errors = 100'000;
  DecodeOptions decode;
};

struct Verification {
  const FileFormat* format = nullptr;
  int64_t files = 0;
  int64_t file_bytes = 0;
  int64_t records = 0;  // Those without damage.
  // The fields that were decoded, and as what.
  std::multimap<std::string, Media> decoded;
  // In the order of reading. An end_offset of -1 also marks an error that is no
  // damage but ended a file.
  std::vector<Skipped> faults;
  std::vector<std::string> notes;  // What was not checked, and why.
  bool complete = true;            // False if the reading had to stop.
};

Verification Verify(const Input& input, const VerifyOptions& options);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_VERIFY_H_
