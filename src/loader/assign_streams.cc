// Decides which of the old ranks' streams each new rank finishes.

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "src/base/fail.h"
#include "src/engine/resume/history.h"
#include "src/engine/resume/old_rules.h"
#include "src/engine/resume/streams.h"
#include "src/loader/state.h"

namespace pipeline::internal {
namespace {

// Lays the streams' slices end to end, and gives each rank an equal length.
void TakeShare(const std::vector<OldStream>& streams, ShardSpec shard,
               std::vector<OldStream>& mine) {
  __int128_t total = 0;
  for (const OldStream& stream : streams) total += stream.slice.width();
  auto low = static_cast<int64_t>(total * shard.rank / shard.world);
  auto high = static_cast<int64_t>(total * (shard.rank + 1) / shard.world);
  for (OldStream stream : streams) {
    const int64_t width = stream.slice.width();
    const int64_t from = stream.slice.from + std::max<int64_t>(low, 0);
    const int64_t to = stream.slice.from + std::min(high, width);
    low -= width;
    high -= width;
    if (from >= to) continue;
    stream.slice = {static_cast<int32_t>(from), static_cast<int32_t>(to)};
    mine.push_back(std::move(stream));
  }
}

// A state that needs no streams, if the ranks' positions merge.
std::optional<StageState> MergePositions(
    const Op& op, const std::vector<LoaderState>& states) {
  std::vector<StageState> positions;
  for (const LoaderState& state : states) {
    if (state.round != states[0].round ||
        state.position.Find(kStreamsKey) != nullptr ||
        state.position.Find(StageState::kHandover) != nullptr)
      return std::nullopt;
    positions.push_back(state.position);
  }
  if (std::ranges::all_of(positions, &StageState::has_nothing))
    return StageState();
  return op.Merge(positions);
}

// Whether a cycle can take over from a position of version 1. A mix was not
// continuous then, and a stage did not say which trips its held rows are of.
bool TakesOverVersion1(const Op& op, bool endless) {
  const auto holds_trips = [endless](const Op* each) {
    return HoldsRows(*each) && each->inputs().size() == 1 &&
           each->input().cycle(endless) != nullptr;
  };
  return !op.cycle(endless)->traits().passes.continuous &&
         std::ranges::none_of(op.Lineage(), holds_trips);
}

// Whether all ranks are in the same endless pass.
bool InOneEndlessPass(const Op& op, bool endless,
                      const std::vector<LoaderState>& states) {
  if (op.cycle(endless) == nullptr) return false;
  const bool takes_version1 = TakesOverVersion1(op, endless);
  return std::ranges::all_of(states, [&](const LoaderState& s) {
    return s.round == states[0].round &&
           (takes_version1 || !HasVersion1(s.position));
  });
}

// If the ranks began their rounds in the order of version 1, those that lag
// behind must do so too.
void KeepVersion1(const std::vector<LoaderState>& states, StageState& streams) {
  int64_t bits = 0;
  for (const LoaderState& state : states) {
    if (state.position.has_nothing()) continue;
    bits = Version1Of(state.position);
    if (bits == 0) return;
  }
  if (bits != 0) streams.values[kRulesKey] = {bits};
}

}  // namespace

LoaderState AssignStreams(const Op& op, bool endless,
                          const std::vector<LoaderState>& states,
                          ShardSpec shard) {
  const LoaderState& slowest = *std::ranges::min_element(
      states, {}, [](const auto& s) { return std::pair(s.epoch, s.step); });
  LoaderState result = {
      .epoch = slowest.epoch, .round = slowest.round, .step = slowest.step};
  if (std::optional<StageState> merged = MergePositions(op, states)) {
    result.position = *std::move(merged);
    return result;
  }

  const CycleOp* cycle =
      InOneEndlessPass(op, endless, states) ? op.cycle(endless) : nullptr;
  Frontier frontier = cycle != nullptr ? cycle->FrontierAt({}) : Frontier();
  // A round that any old rank has begun must be finished with the old shards.
  for (const LoaderState& state : states) {
    result.round = std::max(
        result.round, state.round - (state.position.has_nothing() ? 1 : 0));
    if (cycle == nullptr || state.position.has_nothing()) continue;
    // Within a shuffle's first window, the source's position is still the
    // start, and a state of an earlier release does not say what it has begun.
    AdvanceFrontier(frontier, Frontier(frontier.size(), 1));
    AdvanceFrontier(frontier, FrontierOf(op, endless, state.position));
  }
  std::vector<OldStream> old;
  for (int64_t rank = 0; rank < std::ssize(states); ++rank) {
    const LoaderState& state = states[rank];
    constexpr int64_t kMaxRoundsBehind = 10'000;
    if (result.round - state.round > kMaxRoundsBehind)
      FailState("the ranks' states are of different runs");
    for (int64_t round = state.round; round <= result.round; ++round) {
      old.push_back({.round = round,
                     .shard = {rank, std::ssize(states)},
                     .position = round == state.round
                                     ? Position::Of(state.position)
                                     : Position()});
    }
  }
  std::vector<OldStream> mine;
  if (cycle != nullptr) {
    // Old ranks have equal work left, but the streams within them do not. So
    // divide first, and flatten afterwards.
    TakeShare(old, shard, mine);
    mine = FlattenStreams(cycle, mine, frontier);
  } else {
    std::map<int64_t, std::vector<OldStream>> by_round;
    for (OldStream& stream : FlattenStreams(cycle, old, frontier))
      by_round[stream.round].push_back(std::move(stream));
    for (const auto& [round, streams] : by_round)
      TakeShare(streams, shard, mine);
  }
  result.position = StreamsState(cycle, mine, frontier);
  if (cycle == nullptr) KeepVersion1(states, result.position);
  return result;
}

}  // namespace pipeline::internal
