// The rows that will make a batch. Choosing them touches no values, so it can
// be done by the driver or under a queue's lock, and the copying elsewhere.

#ifndef PIPELINE_COLLATE_RUNS_H_
#define PIPELINE_COLLATE_RUNS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "pipeline/tensor.h"
#include "src/data/block.h"

namespace pipeline::internal {

// Consecutive elements: rows of a block, or else one tuple.
struct Run {
  Tuple tuple{};
  BlockPtr block{};
  size_t begin = 0;
  size_t end = 1;
  uint64_t ticket = 0;  // In a queue: the waiting enqueue that may undo them.

  static Run Of(BlockPtr rows) {
    const size_t count = rows->rows();
    return {.block = std::move(rows), .end = count};
  }

  size_t size() const { return end - begin; }
  // Splits off at most `count` from the front.
  Run TakeFront(size_t count) {
    count = std::min(count, size());
    Run front = {std::move(tuple), block, begin, begin + count, ticket};
    begin += count;
    return front;
  }
};
using Runs = std::vector<Run>;

size_t CountRows(const Runs& runs);
// Joins runs that are all rows of blocks.
Block Collect(const Runs& runs, SchemaPtr schema);
// One field of runs of either kind. The runs must outlive the column.
Column ViewField(const Runs& runs, const Field& field, size_t index);

}  // namespace pipeline::internal

#endif  // PIPELINE_COLLATE_RUNS_H_
