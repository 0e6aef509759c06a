// The options, result and function of each subcommand that reads records.

#ifndef PIPELINE_CLI_SUBCOMMANDS_H_
#define PIPELINE_CLI_SUBCOMMANDS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/input.h"
#include "cli/page_cache.h"
#include "cli/schema.h"
#include "cli/survey.h"
#include "pipeline/benchmark.h"
#include "pipeline/compression.h"
#include "pipeline/error.h"
#include "pipeline/loader.h"

namespace pipeline::cli {

// `infeed inspect`: what is in some files.
struct InspectOptions {
  int64_t limit = INT64_MAX;        // Records.
  std::vector<std::string> follow;  // As in VerifyOptions.
  ReadFileOptions read_file;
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
  // With `follow`: the files that each field names.
  std::map<std::string, MediaSurvey> followed;
  std::optional<Histogram> tokens;  // Per record, if the records have any.
  std::string tokenized;  // The field that --tokenizer was given, if any.
  bool limited = false;   // There are records or files beyond the limit.
};

// A file that is damaged does not keep the others from being read.
Inspection Inspect(const Input& input, const InspectOptions& options);

// `infeed verify`: every damaged record in some files.
struct VerifyOptions {
  std::optional<int> threads;
  int64_t max_errors = 100'000;
  DecodeOptions decode;
  std::vector<std::string> follow;  // The fields that hold paths.
  ReadFileOptions read_file;
};

struct Verification {
  const FileFormat* format = nullptr;
  int64_t files = 0;
  int64_t file_bytes = 0;
  int64_t records = 0;  // Those without damage.
  // With `follow`: how many of the files that the records name are sound.
  std::optional<int64_t> followed;
  // The fields that were decoded, and as what.
  std::multimap<std::string, Media> decoded;
  // In the order of reading. An end_offset of -1 also marks an error other
  // than damage that ended a file.
  std::vector<Skipped> errors;
  std::vector<std::string> notes;  // What was not checked, and why.
  bool complete = true;            // False if the reading had to stop.
};

// Examples are parsed if nine in ten sampled records are Examples, and media
// are decoded if nine in ten have exactly one value. The records that differ
// are then errors. A file that cannot be read does not stop the others.
Verification Verify(const Input& input, const VerifyOptions& options);

// `infeed bench`: how fast some files become padded batches.
struct BenchOptions {
  int64_t batch_size = 256;
  int64_t shuffle = 0;  // The window; 0 keeps the files' order.
  bool shuffle_global = false;
  int64_t crop = 224;
  std::vector<int> threads;  // A run for each.
  bool sweep = false;
  bool cold = false;
  std::optional<int64_t> memory;
  BenchmarkOptions timing = {.max_seconds = std::nullopt};
  std::string trace;  // Files to write, if any.
  std::string report;
  DecodeOptions decode;
  int64_t max_batch_bytes = BatchOptions().max_batch_bytes;
};

// Totals over all passes at one number of threads.
struct BenchRun {
  int threads = 1;
  BenchmarkResult figures;
  LoaderStats stats;
  int64_t values = 0;             // In the batches, without padding.
  int64_t padded_values = 0;      // With it.
  std::optional<int64_t> tokens;  // If the records have any.

  double TokensPerSecond() const {
    const auto count = static_cast<double>(tokens.value_or(0));
    return figures.seconds > 0 ? count / figures.seconds : 0;
  }
  double MegabytesPerSecond() const {
    const double megabytes = static_cast<double>(stats.bytes_read) / 1e6;
    return figures.seconds > 0 ? megabytes / figures.seconds : 0;
  }
  double PaddingShare() const {
    const auto padding = static_cast<double>(padded_values - values);
    return padding > 0 ? padding / static_cast<double>(padded_values) : 0;
  }
};

struct BenchResult {
  BenchOptions options;
  const FileFormat* format = nullptr;
  int64_t files = 0;
  int64_t file_bytes = 0;
  Schema schema;
  std::string tokenized;  // As in Inspection.

  std::vector<BenchRun> runs;        // At least one.
  std::optional<Eviction> eviction;  // The least complete, with `cold`.
  std::vector<std::string> notes;
  std::optional<Error> error;  // What ended the last run early.
  // Of the last run, if the options name their files.
  std::string trace_json;
  std::string report_html;
};

BenchResult Bench(const Input& input, const BenchOptions& options);
// Separate from Bench(), so that a failure to write loses no figures.
void WriteProfiles(const BenchResult& result);

// `infeed convert`: any source as evenly sized TFRecord shards.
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
  Features features;      // For parsing them; empty for copied records.
  std::string tokenized;  // As in Inspection.
  std::optional<int64_t> tokens;
  std::vector<std::string> classes;
  std::vector<Skipped> skipped;
  std::vector<std::string> notes;
};

Conversion Convert(const Input& input, const ConvertOptions& options);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_SUBCOMMANDS_H_
