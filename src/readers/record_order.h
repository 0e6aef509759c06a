// The order of a source that can reach any record: perhaps permuted, and then
// dealt to the ranks one by one. Its state is a count.

#ifndef PIPELINE_READERS_RECORD_ORDER_H_
#define PIPELINE_READERS_RECORD_ORDER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "src/engine/op.h"

namespace pipeline::internal {

class RecordOrder {
 public:
  // Under a shuffle the order is a full permutation, whatever the window.
  explicit RecordOrder(const OpenArgs& args);

  // Op::Merge(). There is such a state if the ranks have taken, between them,
  // the beginning of the order.
  static std::optional<StageState> Merge(const std::vector<StageState>& states);

  // The rest need the number of records, which may be known only later.
  int64_t Left(int64_t total) const;
  // For a block of what Take() gives next.
  std::shared_ptr<const Cursor> NextCursor(int64_t total) const;
  std::vector<int64_t> Take(int64_t max, int64_t total);

 private:
  // The place in the order of this rank's first record.
  int64_t First(int64_t total) const;

  std::optional<uint64_t> key_;  // Of the order, which all ranks share.
  std::optional<uint64_t>
      own_key_;  // Of the order of this rank's places in it.
  int64_t repetition_;
  ShardSpec shard_;
  int64_t start_ = 0;  // In the order: what was taken with other ranks.
  int64_t given_ = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_RECORD_ORDER_H_
