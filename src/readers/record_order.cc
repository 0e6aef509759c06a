#include "src/readers/record_order.h"

#include <algorithm>

#include "src/sharding/assign_splits.h"
#include "src/sharding/permutation.h"

namespace pipeline::internal {
namespace {

constexpr int64_t kMaxSavedCount = int64_t{1} << 53;

}  // namespace

RecordOrder::RecordOrder(const OpenArgs& args)
    : key_(args.order.global_key),
      repetition_(args.order.repetition),
      shard_(args.sharding.shard),
      start_(args.state.Count("start", kMaxSavedCount)),
      given_(args.state.Count("records", kMaxSavedCount)) {
  if (key_ || !args.order.shuffle) return;
  own_key_ = args.order.shuffle->key;
  key_ = args.AssignmentKeyIfAny();
}

std::optional<StageState> RecordOrder::Merge(
    const std::vector<StageState>& states) {
  for (const StageState& state : states) {
    if (!state.empty() && !state.Has("start")) return std::nullopt;
  }
  const int64_t start = states[0].Count("start", kMaxSavedCount);
  int64_t taken = start;
  int64_t reach = start;
  for (const StageState& state : states) {
    if (state.Count("start", kMaxSavedCount) != start) return std::nullopt;
    taken = std::min(taken + state.Count("records", kMaxSavedCount),
                     kMaxSavedCount);
    reach = std::max(reach, state.Count("reach", kMaxSavedCount));
  }
  if (taken != reach) return std::nullopt;
  return StageState{{{"start", {taken}}, {"records", {0}}, {"reach", {taken}}}};
}

// The round-robin carries on from one repetition into the next.
int64_t RecordOrder::First(int64_t total) const {
  const auto turn = static_cast<int64_t>(
      (__int128_t{repetition_} * total + start_) % shard_.world);
  return start_ + (shard_.rank - turn + shard_.world) % shard_.world;
}

int64_t RecordOrder::Left(int64_t total) const {
  const int64_t left =
      ShareOf(total - start_, First(total) - start_, shard_.world) - given_;
  if (start_ > total || left < 0)
    FailState("a position lies past the last record");
  return left;
}

std::shared_ptr<const Cursor> RecordOrder::NextCursor(int64_t total) const {
  return MakeCursor([start = start_, given = given_, first = First(total),
                     world = shard_.world](size_t row) {
    const int64_t before = given + static_cast<int64_t>(row);
    return StageState{{{"start", {start}},
                       {"records", {before + 1}},
                       {"reach", {first + before * world + 1}}}};
  });
}

std::vector<int64_t> RecordOrder::Take(int64_t max, int64_t total) {
  const int64_t first = First(total);
  const Permutation permute(total, key_.value_or(0));
  const Permutation permute_own(given_ + Left(total), own_key_.value_or(0));
  std::vector<int64_t> records(std::min(max, Left(total)));
  for (int64_t& record : records) {
    const uint64_t own = own_key_ ? permute_own(given_) : given_;
    const uint64_t place = first + shard_.world * own;
    record = static_cast<int64_t>(key_ ? permute(place) : place);
    ++given_;
  }
  return records;
}

}  // namespace pipeline::internal
