// A table whose record batches are all in memory, or mapped, so that any row
// can be read at once. This is not part of the public API.

#ifndef PIPELINE_INTERNAL_ARROW_TABLE_H_
#define PIPELINE_INTERNAL_ARROW_TABLE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pipeline/arrow.h"

namespace pipeline::internal {

struct ArrowTable {
  struct File {
    std::string name;  // Empty if the table is not one of files.
    int64_t size = 0;
    // The file that the batches point into, if another program can change it.
    std::string mapped_path{};
    // Their buffers must be large enough for their lengths, and for their first
    // and last offsets. The other offsets are checked as rows are read.
    std::vector<const ArrowArray*> batches{};
  };

  std::vector<File> files;
  // For a table of one File: the rows to give, in order. By default, all.
  std::optional<std::span<const int64_t>> selection{};
  // Fields to read as json, which keeps their nulls.
  std::vector<std::string> as_json{};
  std::shared_ptr<void> owner{};  // Of the batches and the selection.
};

// A record per row, with the fields that ReadArrow() gives.
Dataset ReadArrowTable(ArrowTable table, const ArrowSchema& schema,
                       const ReadArrowOptions& options, const Location& at);

}  // namespace pipeline::internal

#endif  // PIPELINE_INTERNAL_ARROW_TABLE_H_
