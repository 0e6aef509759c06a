// Tables that another library decodes, such as Parquet files, and hands over
// through Arrow's C data interface. Neither side links to the other.

#ifndef PIPELINE_ARROW_H_
#define PIPELINE_ARROW_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/dataset.h"

// As <arrow/c/abi.h> defines them.
struct ArrowArray;
struct ArrowSchema;

namespace pipeline {

struct ArrowFile {
  std::string name;
  int64_t size = 0;  // In bytes. Saved states are checked against it.
  std::vector<int64_t> row_groups{};  // How many rows each has.
  // Roughly, what the columns that are read take of each once decoded. It
  // decides how a shuffle reads them. By default it is their share of `size`.
  std::vector<int64_t> row_group_bytes{};
  // Its FileInfo::version, if infeed can read `name` too. If all files have
  // one, states keep a sample of their contents.
  std::optional<std::string> version{};
};

// Exports a row group's next record batch and returns true, or returns false at
// its end. Throws Error, with the code DataLoss if the data is at fault.
using ArrowBatches =
    std::function<bool(ArrowSchema* schema, ArrowArray* batch)>;
// Starts on a row group. Several are read at once, on threads that may block.
using OpenRowGroup = std::function<ArrowBatches(int64_t file, int64_t group)>;

struct ReadArrowOptions {
  // The columns to read, or all if empty. "a.b" is a member of a struct.
  std::vector<std::string> columns{};
  // By field. Stands in for a null, and makes a null list an empty one. Without
  // it a null float is NaN (in a list, if the schema's metadata has the key
  // "pandas"), and any other null is an error.
  std::map<std::string, Scalar> defaults{};
  // By field: a size, or -1, for each level of lists. Without it, lists of
  // lists are json, since their rows need not be rectangular.
  std::map<std::string, Shape> shapes{};
};

// A record per row. Numbers, strings and lists of them are views of the
// batches; other nested values become json. `schema` is that of a record batch,
// and stays the caller's. The batches need only have the columns that are read.
Dataset ReadArrow(std::vector<ArrowFile> files, const ArrowSchema& schema,
                  OpenRowGroup open, const ReadArrowOptions& options = {},
                  const Location& at = Location::Current());

}  // namespace pipeline

#endif  // PIPELINE_ARROW_H_
