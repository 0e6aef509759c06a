// `infeed bench`: how fast some files become padded batches.

#ifndef PIPELINE_CLI_BENCH_H_
#define PIPELINE_CLI_BENCH_H_

#include <cstdint>
#include <optional>

#include "cli/input.h"
#include "cli/schema.h"
#include "pipeline/error.h"
#include "pipeline/executor.h"

namespace pipeline::cli {

struct BenchOptions {
  int64_t batch_size = 256;
  int64_t shuffle = 0;  // The window; 0 keeps the files' order.
  bool shuffle_global = false;
  int64_t crop = 224;
  int threads = DefaultThreads();
  std::optional<int64_t> memory;
  int64_t passes = 1;
  DecodeOptions decode;
  int64_t max_batch_bytes = BatchOptions().max_batch_bytes;
};

// Totals over all passes.
struct BenchResult {
  BenchOptions options;
  FileFormat format = FileFormat::kTFRecord;
  int64_t files = 0;
  int64_t file_bytes = 0;
  Schema schema;

  int64_t records = 0;
  int64_t batches = 0;
  int64_t bytes_read = 0;     // As stored.
  int64_t values = 0;         // In the batches, without padding.
  int64_t padded_values = 0;  // With it.
  double seconds = 0;
  int64_t peak_memory = 0;     // Resident bytes of the whole process.
  std::optional<Error> error;  // What ended the run early.

  double PerSecond(int64_t count) const {
    return seconds > 0 ? static_cast<double>(count) / seconds : 0;
  }
  double PaddingShare() const {
    const auto padding = static_cast<double>(padded_values - values);
    return padding > 0 ? padding / static_cast<double>(padded_values) : 0;
  }
};

BenchResult Bench(const Input& input, const BenchOptions& options);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_BENCH_H_
