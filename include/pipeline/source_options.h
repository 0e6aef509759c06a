// What every source that reads files can be told.

#ifndef PIPELINE_SOURCE_OPTIONS_H_
#define PIPELINE_SOURCE_OPTIONS_H_

#include <cstdint>

#include "pipeline/compression.h"

namespace pipeline {

// Past a limit, reading stops with a ResourceExhausted that names it.
struct SourceOptions {
  // Whether a plain file may be read in pieces, by several cores or ranks.
  bool split_files = true;
  int64_t max_record_bytes = int64_t{2} << 30;
  int64_t max_line_bytes = int64_t{256} << 20;
  // The history that a zstd frame or an xz block may ask for. `zstd --long=31`
  // needs this. zstd reserves addresses for the whole window, but they take
  // memory only as they fill. A zstd header that asks for over 2 GiB is a
  // DataLoss, since zstd cannot write one.
  int64_t max_window_bytes = int64_t{2} << 30;
  // The names that one `name@N` or `{a..b}` may stand for.
  int64_t max_shards = 10'000'000;
  // Whether a file that is plainly something else, such as an archive in place
  // of text, is an error.
  bool sniff = true;
};

struct ReadOptions {
  Compression compression = Compression::kAuto;
  SourceOptions source{};
};

}  // namespace pipeline

#endif  // PIPELINE_SOURCE_OPTIONS_H_
