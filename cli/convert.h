// `infeed convert`: any source as evenly sized TFRecord shards.

#ifndef PIPELINE_CLI_CONVERT_H_
#define PIPELINE_CLI_CONVERT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/input.h"
#include "pipeline/loader.h"

namespace pipeline::cli {

struct ConvertOptions {
  std::string output;
  std::optional<int64_t> shard_bytes;  // Before compression.
  Compression compression = Compression::kNone;
  bool shuffle = false;
  uint64_t seed = 0;
  bool overwrite = false;
  bool round = false;
  int64_t skip_errors = 0;
  int64_t memory = int64_t{256} << 20;
  std::optional<int> threads;
};

struct WrittenShard {
  std::string name;
  int64_t records = 0;
  int64_t bytes = 0;  // As stored.
};

struct Conversion {
  const FileFormat* format = nullptr;
  std::string spec;  // The file spec of the shards.
  std::vector<WrittenShard> shards;
  int64_t records = 0;
  Features features;  // For parsing them; empty for copied records.
  std::vector<std::string> classes;
  std::vector<Skipped> skipped;
  std::vector<std::string> notes;
};

Conversion Convert(const Input& input, const ConvertOptions& options);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_CONVERT_H_
