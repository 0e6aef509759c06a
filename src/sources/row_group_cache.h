// One decoding of a row group, for the spans of it that a round reads. A
// decoded block is kept until they have taken their rows of it. Only the driver
// calls it.

#ifndef PIPELINE_SOURCES_ROW_GROUP_CACHE_H_
#define PIPELINE_SOURCES_ROW_GROUP_CACHE_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "src/runtime/lookahead.h"
#include "src/sources/row_group.h"

namespace pipeline::internal {

class RowGroupCache {
 public:
  // Each of the `wanted` rows will be taken once. They are of one row group.
  RowGroupCache(const ArrowOp& op, std::vector<RowSpan> wanted,
                Context& context, uint32_t copy,
                std::shared_ptr<Executor> executor);

  // From 1 to `most` rows, from `row` on, or null if that is not decoded yet.
  std::shared_ptr<Block> Take(int64_t row, int64_t most);
  // Starts on the next block if somebody waits for it, or if there is room and
  // fewer than `depth` are ahead. `bytes` is the size of the latest, of any
  // group.
  void ReadAhead(size_t depth, size_t& bytes);

 private:
  struct Held {
    BlockPtr block;  // Abridged.
    int64_t left;    // Its wanted rows that have not been taken.
  };

  Context* context_;
  std::vector<RowSpan> wanted_;
  int64_t decoded_;        // The row after those that have left `lookahead_`.
  RowGroupReader reader_;  // It belongs to the running task, if there is one.
  Lookahead lookahead_;
  std::map<int64_t, Held> held_;  // By first row.
  bool awaited_ = false;
  size_t block_bytes_ = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_SOURCES_ROW_GROUP_CACHE_H_
