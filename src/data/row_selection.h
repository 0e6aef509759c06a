// Choosing some rows of blocks: for a shuffle, and for a filter.

#ifndef PIPELINE_DATA_ROW_SELECTION_H_
#define PIPELINE_DATA_ROW_SELECTION_H_

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "src/data/block.h"

namespace pipeline::internal {

// Rows that a stage has picked from several blocks. Gathering them misses the
// cache at each row, so a task should make the block.
struct RowSelection {
  // With fewer rows, a task would cost more than it saves.
  static constexpr size_t kMinForTask = 64;

  using Pick = RowRange;
  struct Part {
    BlockPtr block;
    size_t rows = 0;  // How many of its rows are picked.
  };

  SchemaPtr schema;
  std::shared_ptr<const Cursor> cursor;
  std::vector<Pick> picks{};
  std::vector<Part> parts{};

  Block operator()() const;
};

// `kept` lists rows in ascending order. The rows keep their positions.
void KeepRows(Block& block, std::vector<uint32_t> kept, BufferPool& pool);

// Keeps the rows for which `keep(row)` is true, and all tombstones.
template <typename Keep>
void FilterRows(Block& block, BufferPool& pool, const Keep& keep) {
  std::vector<uint32_t> kept;
  for (uint32_t row = 0; row < block.rows(); ++row) {
    if (block.FaultAt(row) != nullptr || keep(row)) kept.push_back(row);
  }
  KeepRows(block, std::move(kept), pool);
}

}  // namespace pipeline::internal

#endif  // PIPELINE_DATA_ROW_SELECTION_H_
