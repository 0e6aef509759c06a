#include "src/stages/stride.h"

#include <algorithm>

#include "src/sharding/deal.h"
#include "src/sharding/permutation.h"

namespace pipeline::internal {
namespace {

constexpr int64_t kMostStrideCount = int64_t{1} << 53;

int64_t StrideCount(const StageState& state, const char* name) {
  return state.empty() ? 0 : state.Number(name, kMostStrideCount);
}

}  // namespace

Stride::Stride(const OpenArgs& args)
    : key_(args.global_key ? args.global_key : args.mix_key),
      share_(args.share),
      start_(StrideCount(args.state, "start")),
      given_(StrideCount(args.state, "records")) {}

std::optional<StageState> Stride::Merge(const std::vector<StageState>& states) {
  for (const StageState& state : states) {
    if (!state.empty() && !state.values.contains("start")) return std::nullopt;
  }
  const int64_t start = StrideCount(states[0], "start");
  const int64_t most = StrideCount(states[0], "records");
  int64_t taken = start;
  int64_t previous = most;
  for (const StageState& state : states) {
    const int64_t given = StrideCount(state, "records");
    if (StrideCount(state, "start") != start || given > previous ||
        given < most - 1) {
      return std::nullopt;
    }
    previous = given;
    taken = std::min(taken + given, kMostStrideCount);
  }
  return StageState{{{"start", {taken}}, {"records", {0}}}};
}

int64_t Stride::Left(int64_t total) const {
  const int64_t left =
      ShareOf(total - start_, share_.rank, share_.world) - given_;
  if (start_ > total || left < 0)
    FailState("a position lies past the last record");
  return left;
}

std::shared_ptr<const Cursor> Stride::NextCursor() const {
  return MakeCursor([start = start_, given = given_](size_t row) {
    return StageState{{{"start", {start}},
                       {"records", {given + static_cast<int64_t>(row) + 1}}}};
  });
}

std::vector<int64_t> Stride::Take(int64_t most, int64_t total) {
  std::vector<int64_t> records(std::min(most, Left(total)));
  const Permutation permute(total, key_.value_or(0));
  for (int64_t& record : records) {
    record = start_ + share_.rank + share_.world * given_++;
    if (key_) record = static_cast<int64_t>(permute(record));
  }
  return records;
}

}  // namespace pipeline::internal
