// A row group can only be decoded from its start. If a rank has many, a shuffle
// streams several at a time, and their order is enough. If it has few, they are
// decoded and held, and read in pieces as a plain file is.

#include "src/formats/arrow/row_group.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "src/base/random.h"
#include "src/formats/arrow/row_group_sizes.h"
#include "src/sharding/permutation.h"
#include "src/sharding/shuffle_splits.h"

namespace pipeline::internal {
namespace {

using Spans = std::vector<RowSpan>;
using Rounds = std::vector<Spans>;

// From this many rounds on, streaming reaches every part of the data early.
constexpr int64_t kRoundsToStream = 10;
// With fewer row groups for each rank, the ranks' cuts matter.
constexpr int64_t kFewGroupsPerRank = 4;

FileSplit SplitOfSpan(const RowSpan& span, size_t index) {
  return {.file = static_cast<int32_t>(index),
          .begin = span.begin,
          .end = span.end};
}

RowSpan Narrowed(RowSpan span, int64_t begin, int64_t end) {
  span.begin = begin;
  span.end = end;
  return span;
}

// In StratifiedOrder(), so that any run of them spans the row group.
Spans CutAndMix(const Spans& spans, int64_t pieces, uint64_t key) {
  std::vector<FileSplit> splits;
  const int64_t each = (pieces - 1) / std::ssize(spans) + 1;
  for (size_t i = 0; i < spans.size(); ++i) {
    CutEvenly(SplitOfSpan(spans[i], i), std::min(each, spans[i].rows()),
              splits);
  }
  Spans mixed;
  for (const size_t i : StratifiedOrder(splits.size(), key)) {
    const FileSplit& split = splits[i];
    mixed.push_back(Narrowed(spans[split.file], split.begin, split.end));
  }
  return mixed;
}

// Appends the rows from `begin` to `end` of the spans laid end to end.
void AppendRows(const Spans& spans, int64_t begin, int64_t end, Spans& rows) {
  for (const RowSpan& span : spans) {
    const RowSpan part =
        Narrowed(span, span.begin + std::max<int64_t>(begin, 0),
                 span.begin + std::min(end, span.rows()));
    if (part.rows() > 0) rows.push_back(part);
    begin -= span.rows();
    end -= span.rows();
  }
}

// This rank's rows, as a list of spans for each row group. The row groups are
// laid end to end, and each rank takes an equal number of rows.
Rounds AssignRowGroups(const ArrowOp& op, const OpenArgs& args) {
  const Spans groups = op.Groups();
  const auto [rank, world] = args.sharding.shard;
  const int64_t total = op.Length().value_or(0);
  const std::optional<uint64_t> key = args.AssignmentKeyIfAny();
  const bool mixes_rows = key && args.resume.version1 == 0 &&
                          std::ssize(groups) < kFewGroupsPerRank * world;
  // Counted from the start of the current group.
  int64_t begin = ShareBefore(total, rank, world);
  int64_t end = ShareBefore(total, rank + 1, world);
  const Permutation order(groups.size(), key.value_or(0));
  Rounds mine;
  for (size_t i = 0; i < groups.size(); ++i) {
    Spans group = {groups[key ? order(i) : i]};
    const int64_t rows = group[0].rows();
    if (std::max<int64_t>(begin, 0) < std::min(end, rows)) {
      if (mixes_rows && (begin > 0 || end < rows)) {
        const int64_t pieces =
            FractionOf(kMaxInterleavedSplits * world, rows, total);
        group = CutAndMix(group, std::max(pieces, kMaxInterleavedSplits),
                          Hash({*key, i}));
      }
      AppendRows(group, begin, end, mine.emplace_back());
    }
    begin -= rows;
    end -= rows;
  }
  return mine;
}

// Drops the rows after the last that a take wants. Each group is one span then.
void KeepUpTo(const ArrowOp& op, const SourcePlaces& wanted, Rounds& groups) {
  const auto last = wanted.find(&op);
  if (last == wanted.end()) return groups.clear();
  const auto [file, row] = last->second;
  for (Spans& group : groups) {
    RowSpan& span = group[0];
    if (span.file >= file)
      span.end = span.file > file ? 0 : std::min(span.end, row + 1);
  }
  std::erase_if(groups,
                [](const Spans& group) { return group[0].rows() <= 0; });
}

// Rounds with equal numbers of groups, and at most `lanes`.
template <typename Order>
Rounds Streamed(const Rounds& groups, int64_t lanes, const Order& order) {
  const int64_t count = std::ssize(groups);
  Rounds rounds((count + lanes - 1) / lanes);
  for (int64_t i = 0, round = 0; i < count; ++i) {
    if (i == FractionOf(count, round + 1, std::ssize(rounds))) ++round;
    const Spans& group = groups[order(i)];
    rounds[round].insert(rounds[round].end(), group.begin(), group.end());
  }
  return rounds;
}

int64_t LanesToStream(const RowGroupSizes& sizes, const Rounds& groups,
                      int64_t room, int64_t max_lanes) {
  int64_t largest = 1;
  for (const Spans& group : groups)
    largest = std::max(largest, sizes.BytesToRead(group));
  return std::clamp<int64_t>(room / largest, 1, max_lanes);
}

Spans Scattered(const ArrowOp& op, const Spans& spans, uint64_t key) {
  // Even the narrowest rows are worth cutting, since that opens nothing.
  constexpr int64_t kMinRowBytes = 128;
  ShuffleSplitsInput input = {
      .unit_bytes = std::max(op.RowBytes(spans[0]), kMinRowBytes),
      .can_cut = true,
      .key = key};
  for (size_t i = 0; i < spans.size(); ++i)
    input.splits.push_back(SplitOfSpan(spans[i], i));
  Spans lanes;
  for (const auto& [split, entry] : ShuffleSplits(std::move(input))) {
    lanes.push_back(Narrowed(spans[split.file], split.begin, split.end));
    lanes.back().entry = entry - split.begin;
  }
  return lanes;
}

Rounds Buffered(const RowGroupSizes& sizes, const Rounds& groups, int64_t room,
                uint64_t key) {
  const int64_t size = std::ssize(groups);
  int64_t total = 0;
  for (const Spans& group : groups) total += sizes.BytesToHold(group);
  // Rounds are of one size, so that the last is not left with a single group.
  const int64_t usual = std::max(room - total / size / 2, total / size);
  const int64_t count =
      std::max((total - 1) / usual + 1, (size - 1) / kMaxInterleavedSplits + 1);
  Rounds rounds;
  int64_t before = 0;
  int64_t latest = -1;
  int64_t held = 0;
  for (const size_t i : StratifiedOrder(groups.size(), key)) {
    const int64_t bytes = sizes.BytesToHold(groups[i]);
    const int64_t round = FractionOf(count, before + bytes / 2, total);
    if (std::exchange(latest, round) != round || held + bytes > room) {
      rounds.emplace_back();
      held = 0;
    }
    rounds.back().insert(rounds.back().end(), groups[i].begin(),
                         groups[i].end());
    before += bytes;
    held += bytes;
  }
  for (size_t i = 0; i < rounds.size(); ++i)
    rounds[i] = Scattered(sizes.op(), rounds[i], Hash({key, i}));
  return rounds;
}

}  // namespace

Rounds PlanRounds(const ArrowOp& op, const OpenArgs& args) {
  Rounds groups = AssignRowGroups(op, args);
  if (!args.order.shuffle) return groups;
  const ShuffleRequest& shuffling = *args.order.shuffle;
  if (args.resume.version1 != 0)
    return Streamed(groups, kMaxInterleavedSplits,
                    Permutation(groups.size(), shuffling.key));
  if (shuffling.last != nullptr) KeepUpTo(op, *shuffling.last, groups);
  if (groups.empty()) return groups;
  std::sort(groups.begin(), groups.end(), [](const Spans& a, const Spans& b) {
    return std::tie(a[0].file, a[0].group) < std::tie(b[0].file, b[0].group);
  });
  // By a fixed budget, since the Loader's must not change the order.
  const RowGroupSizes sizes(op);
  const int64_t room =
      sizes.LimitsFor(Budget::kMinDefault, args.budget().open_inputs()).usual;
  const int64_t lanes =
      LanesToStream(sizes, groups, room,
                    std::min(shuffling.max_open_splits, kMaxInterleavedSplits));
  // If only one row group can be streamed at a time, buffering it shuffles
  // better.
  const bool alone =
      lanes == 1 &&
      std::all_of(groups.begin(), groups.end(), [&](const Spans& group) {
        return sizes.BytesToHold(group) <= room;
      });
  if (alone || std::ssize(groups) < kRoundsToStream * lanes)
    return Buffered(sizes, groups, room, shuffling.key);
  const std::vector<size_t> order =
      StratifiedOrder(groups.size(), shuffling.key);
  return Streamed(groups, lanes, [&](size_t i) { return order[i]; });
}

}  // namespace pipeline::internal
