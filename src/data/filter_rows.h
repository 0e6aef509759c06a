// Keeping some of a block's rows.

#ifndef PIPELINE_DATA_FILTER_ROWS_H_
#define PIPELINE_DATA_FILTER_ROWS_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "src/data/block.h"

namespace pipeline::internal {

// `kept` is in order. The rows keep their positions.
void KeepRows(Block& block, std::vector<uint32_t> kept, BufferPool& pool);

// Keeps those for which `keep(row)` is true, and all tombstones.
template <typename Keep>
void FilterRows(Block& block, BufferPool& pool, const Keep& keep) {
  std::vector<uint32_t> kept;
  for (uint32_t row = 0; row < block.rows(); ++row) {
    if (block.FaultAt(row) != nullptr || keep(row)) kept.push_back(row);
  }
  KeepRows(block, std::move(kept), pool);
}

}  // namespace pipeline::internal

#endif  // PIPELINE_DATA_FILTER_ROWS_H_
