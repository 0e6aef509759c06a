// The order in which one rank reads a source's windows or documents. Saved
// states depend on it. Its state is a count.
//
// Without a global shuffle, ranks get equal shares that consist of long runs of
// neighbouring records, since those are cheap to read from a disk or a server.
// Under a shuffle, the runs are permuted, and 16 are read in turn.

#ifndef PIPELINE_FORMATS_TOKENS_TOKEN_ORDER_H_
#define PIPELINE_FORMATS_TOKENS_TOKEN_ORDER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "src/readers/record_order.h"
#include "src/sharding/permutation.h"

namespace pipeline::internal {

// Permutes the numbers below a size, but keeps runs of them together.
class RunPermutation {
 public:
  // It cuts the runs shorter than `run` if there would be under `min_runs`.
  RunPermutation(int64_t size, int64_t run, int64_t min_runs, uint64_t key);

  int64_t operator()(int64_t index) const;
  int64_t run() const { return run_; }

 private:
  int64_t size_;
  int64_t run_;
  int64_t shift_;  // So that runs begin elsewhere with each key.
  Permutation runs_;
};

class TokenOrder {
 public:
  // A take downstream may want only the first `wanted` of the `total` records.
  TokenOrder(const OpenArgs& args, int64_t total, int64_t wanted,
             int64_t mean_record_bytes);

  int64_t left() const;
  // For a block of what Take() gives next.
  std::shared_ptr<const Cursor> NextCursor() const;
  std::vector<int64_t> Take(int64_t max);

 private:
  int64_t RecordAt(int64_t index) const;

  int64_t total_;
  std::optional<RecordOrder> global_;  // If set, the rest is unused.
  // The rank's share is a range of all records, as `assignment_` orders them.
  std::optional<RunPermutation> assignment_;
  int64_t first_ = 0;
  int64_t share_ = 0;
  std::optional<RunPermutation> shuffle_;  // Of the share.
  int64_t given_ = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_TOKENS_TOKEN_ORDER_H_
