// Parquet files, which libparquet decodes. A program that calls this links
// infeed-parquet too: see docs/install.md#parquet-in-c.

#ifndef PIPELINE_PARQUET_H_
#define PIPELINE_PARQUET_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "pipeline/dataset.h"
#include "pipeline/filespec.h"

namespace pipeline {

struct ReadParquetOptions {
  // The columns to read, or all if empty. "a.b" is a member of a struct.
  std::vector<std::string> columns{};
  // By field. Stands in for a null, or for a column that a file lacks. Without
  // it a null float is NaN, and any other null is an error.
  std::map<std::string, Scalar> defaults{};
  // By field: a size, or -1, for each level of lists. It makes lists of lists a
  // tensor.
  std::map<std::string, Shape> shapes{};
  // The names that one `name@N` or `{a..b}` may stand for.
  int64_t max_shards = 10'000'000;
};

// A record per row, with the fields, the order and the states of Python's
// read_parquet. `files` may name folders. Every file's footer is read now.
// Throws FailedPrecondition in a build without the feature `parquet`.
Dataset ReadParquet(const Files& files, const ReadParquetOptions& options = {},
                    const Location& at = Location::Current());

}  // namespace pipeline

#endif  // PIPELINE_PARQUET_H_
