// The order of a source that can reach any record. The records are perhaps
// permuted, and then assigned to the ranks round-robin. Its state is a count.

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

  // Implements Op::Merge(). It succeeds if the records that the ranks have
  // taken together form a prefix of the order.
  static std::optional<StageState> Merge(const std::vector<StageState>& states);

  // These take the total number of records, which may not be known when the
  // source is opened.
  int64_t Left(int64_t total) const;
  // For a block of what Take() gives next.
  std::shared_ptr<const Cursor> NextCursor(int64_t total) const;
  std::vector<int64_t> Take(int64_t max, int64_t total);

 private:
  // The place in the order of this rank's first record.
  int64_t First(int64_t total) const;

  // Permutes all records, the same on every rank.
  std::optional<uint64_t> key_;
  std::optional<uint64_t> own_key_;  // Then permutes this rank's records.
  int64_t repetition_;
  ShardSpec shard_;
  // The prefix of the order that an earlier set of ranks took.
  int64_t start_ = 0;
  int64_t given_ = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_RECORD_ORDER_H_
