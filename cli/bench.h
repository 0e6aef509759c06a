// `infeed bench`: how fast some files become padded batches.

#ifndef PIPELINE_CLI_BENCH_H_
#define PIPELINE_CLI_BENCH_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/input.h"
#include "cli/page_cache.h"
#include "cli/schema.h"
#include "pipeline/benchmark.h"
#include "pipeline/error.h"
#include "pipeline/loader.h"

namespace pipeline::cli {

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
  int64_t values = 0;         // In the batches, without padding.
  int64_t padded_values = 0;  // With it.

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

  std::vector<BenchRun> runs;        // At least one.
  std::optional<Eviction> eviction;  // The least complete, with `cold`.
  std::vector<std::string> notes;
  std::optional<Error> error;  // What ended the last run early.
  // Of the last run, if the options name their files.
  std::string trace_json;
  std::string report_html;
};

BenchResult Bench(const Input& input, const BenchOptions& options);
// Apart from Bench(), so that a failure to write loses no figures.
void WriteProfiles(const BenchResult& result);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_BENCH_H_
