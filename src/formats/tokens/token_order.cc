#include "src/formats/tokens/token_order.h"

#include <algorithm>

#include "src/base/random.h"
#include "src/sharding/assign_splits.h"

namespace pipeline::internal {
namespace {

// These decide the order, and so belong to the state format.
constexpr int64_t kAssignedRunBytes = int64_t{16} << 20;
constexpr int64_t kAssignedRunsPerRank = 64;
constexpr int64_t kShuffledRunBytes = int64_t{1} << 20;
constexpr int64_t kMinShuffledRuns = 1024;
constexpr int64_t kRunsInTurn = 16;

}  // namespace

RunPermutation::RunPermutation(int64_t size, int64_t run, int64_t min_runs,
                               uint64_t key)
    : size_(size),
      run_(std::max<int64_t>(std::min(run, size / min_runs), 1)),
      shift_(static_cast<int64_t>(RandomBelow(key, 0, size))),
      runs_(size / run_, key) {}

int64_t RunPermutation::operator()(int64_t index) const {
  if (index < size_ - size_ % run_)
    index = static_cast<int64_t>(runs_(index / run_)) * run_ + index % run_;
  return (index + shift_) % size_;
}

TokenOrder::TokenOrder(const OpenArgs& args, int64_t total, int64_t wanted,
                       int64_t mean_record_bytes)
    : total_(total) {
  if (args.order.global_key) {
    global_.emplace(args).Left(total);  // Refuses a damaged state now.
    return;
  }
  const auto [rank, world] = args.sharding.shard;
  first_ = ShareBefore(total, rank, world);
  share_ = ShareOf(total, rank, world);
  const std::optional<uint64_t> key = args.AssignmentKeyIfAny();
  if (key && world > 1 && total > 0) {
    assignment_.emplace(total, kAssignedRunBytes / mean_record_bytes,
                        kAssignedRunsPerRank * world, *key);
  } else {
    share_ = std::clamp<int64_t>(wanted - first_, 0, share_);
  }
  if (args.order.shuffle && share_ > 0) {
    shuffle_.emplace(
        share_, kShuffledRunBytes / mean_record_bytes, kMinShuffledRuns,
        Hash({args.order.shuffle->key, static_cast<uint64_t>(rank)}));
  }
  given_ = args.state.Count("given", share_);
}

int64_t TokenOrder::left() const {
  return global_ ? global_->Left(total_) : share_ - given_;
}

std::shared_ptr<const Cursor> TokenOrder::NextCursor() const {
  if (global_) return global_->NextCursor(total_);
  return MakeCursor([given = given_](size_t row) {
    return StageState{{{"given", {given + static_cast<int64_t>(row) + 1}}}};
  });
}

std::vector<int64_t> TokenOrder::Take(int64_t max) {
  if (global_) return global_->Take(max, total_);
  std::vector<int64_t> records(std::min(max, left()));
  for (int64_t& record : records) record = RecordAt(given_++);
  return records;
}

int64_t TokenOrder::RecordAt(int64_t index) const {
  if (shuffle_) {
    const int64_t run = shuffle_->run();
    const int64_t within = index % (kRunsInTurn * run);
    const int64_t group = index - within;
    const int64_t runs = std::min(kRunsInTurn, (share_ - group) / run);
    if (within < runs * run)
      index = group + within % runs * run + within / runs;
    index = (*shuffle_)(index);
  }
  return assignment_ ? (*assignment_)(first_ + index) : first_ + index;
}

}  // namespace pipeline::internal
