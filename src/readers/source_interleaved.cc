// Reads several pieces round-robin, for a shuffle downstream. Each lane reads
// one piece at a time, and gives a few records on its turn. When its piece
// ends, the lane takes the next one, or closes if none is left. A piece that
// starts in the middle and wraps around is two splits of the plan.

#include <algorithm>
#include <array>
#include <bit>
#include <deque>
#include <memory>
#include <utility>

#include "src/data/row_selection.h"
#include "src/engine/task_stage.h"
#include "src/readers/source.h"
#include "src/readers/split_prefetcher.h"

namespace pipeline::internal {
namespace {

// These three decide the order, and so belong to the state format.
constexpr int64_t kMeanTurn = 4;  // Records, from a piece of the mean size.
constexpr int64_t kMaxTurn = 64;
constexpr size_t kLanesOfAllSources = 2048;

constexpr size_t kLaneBlockBytes = size_t{256} << 10;
constexpr size_t kMaxGathered = 2048;

// The state of the round-robin. It holds no payload, so cursors can copy it.
struct RoundRobin {
  struct Lane {
    SplitPosition last;  // Before `cursor`'s first row.
    size_t quota = 0;
    std::shared_ptr<const SplitCursor> cursor{};
    size_t row = 0;

    size_t rows_left() const {
      return cursor ? cursor->positions.size() - row : 0;
    }
    const SplitPosition& Last() const {
      return row > 0 ? cursor->positions[row - 1] : last;
    }
  };

  std::vector<Lane> lanes;
  size_t turn = 0;
  size_t given = 0;  // In this turn.
  size_t next = 0;   // The first piece that no lane has had.

  // Gives at most `max` of the current lane's rows, and returns how many.
  size_t Advance(size_t max) {
    Lane& lane = lanes[turn];
    const size_t count = std::min({max, lane.quota - given, lane.rows_left()});
    lane.row += count;
    given += count;
    if (given == lane.quota) {
      given = 0;
      if (++turn == lanes.size()) turn = 0;
    }
    return count;
  }

  // Takes turns for `max` rows, or until a lane needs another block. Returns
  // how many rows that gave.
  size_t TakeTurns(size_t max) {
    // After a whole round, it is the same lane's turn again.
    size_t rounds = max;
    size_t per_round = 0;
    for (const Lane& lane : lanes) {
      rounds = std::min(rounds, lane.rows_left() / lane.quota);
      per_round += lane.quota;
    }
    rounds = std::min(rounds, max / std::max<size_t>(per_round, 1));
    for (Lane& lane : lanes) lane.row += rounds * lane.quota;
    size_t rows = rounds * per_round;
    while (rows < max && lanes[turn].rows_left() > 0)
      rows += Advance(max - rows);
    return rows;
  }

  // The next `rows` rows, given each lane's block and how many of them it has.
  std::vector<RowSelection::Pick> Picks(
      std::span<const RowSelection::Part> parts, size_t rows) const {
    std::array<size_t, kMaxInterleavedSplits> taken{};
    std::vector<RowSelection::Pick> picks;
    picks.reserve(rows / kMeanTurn + 2);
    for (size_t at = turn, before = given; rows > 0; before = 0) {
      const size_t count =
          std::min(lanes[at].quota - before, parts[at].rows - taken[at]);
      picks.push_back({parts[at].block.get(),
                       static_cast<uint32_t>(lanes[at].row + taken[at]),
                       static_cast<uint32_t>(count)});
      taken[at] += count;
      rows -= count;
      if (++at == lanes.size()) at = 0;
    }
    return picks;
  }
};

// No lane changes its cursor within a block, so replaying the turns finds the
// position after any row.
struct RoundRobinCursor : Cursor {
  explicit RoundRobinCursor(RoundRobin turns) : start(std::move(turns)) {}

  StageState SaveAfter(size_t row) const override {
    RoundRobin turns = start;
    for (size_t left = row + 1; left > 0;) left -= turns.Advance(left);
    StageState state = {{{"turn", {static_cast<int64_t>(turns.turn)}},
                         {"given", {static_cast<int64_t>(turns.given)}},
                         {"next", {static_cast<int64_t>(turns.next)}}}};
    for (const RoundRobin::Lane& lane : turns.lanes) {
      lane.Last().AppendTo(state.values["lanes"]);
    }
    return state;
  }

  RoundRobin start;
};

class InterleavedSource : public TaskStage {
 public:
  InterleavedSource(const SourceOp& source,
                    const std::vector<RotatedSplit>& splits,
                    const OpenArgs& args)
      : TaskStage(args),
        run_(source, args),
        block_(BlockSize::Within(
            budget(), kLaneBlockBytes,
            3 * std::max<size_t>(std::min(splits.size(), WidthOf(args)), 6))),
        storage_(run_, std::min<size_t>(splits.size(), WidthOf(args)) + 1,
                 kHeadBytesKept) {
    // Not over a network, where it would cost a request for each cut.
    run_.checks_cuts = !run_.skips_errors && !storage_.remote() &&
                       !source.format().AllowsAnyBytes();
    for (const RotatedSplit& rotated : splits) AddToPlan(rotated);
    for (const FileSplit& split : plan_) mean_size_ += SizeOf(split);
    mean_size_ = std::max<int64_t>(
        mean_size_ / std::max<int64_t>(std::ssize(splits), 1), 1);
    if (!args.state.empty()) {
      Restore(args.state);
      return;
    }
    // Lanes get equal numbers of pieces, so that none is left to finish alone.
    const size_t rounds = (pieces() + WidthOf(args) - 1) / WidthOf(args);
    while (turns_.next * rounds < pieces()) {
      AddLane(StartOf(turns_.next++));
    }
  }

 private:
  struct Feed {
    std::unique_ptr<SplitPrefetcher> piece;
    BlockPtr block{};
    size_t blocks_per_turn = 1;
    size_t rows_per_selection = 0;
  };

  std::function<Block()> PlanTask() override {
    if (!PrepareTurn()) return nullptr;
    const size_t max = MaxRows();
    if (max < RowSelection::kMinForTask) {
      if (tasks_ahead() > 0) return nullptr;
      RunAtOnce();
    }
    return SelectRows(max);
  }

  void Gather() override { ReadAhead(); }
  bool exhausted() const override { return turns_.lanes.empty(); }

  // The number of lanes. In a wide mix a batch has few records of any one
  // source, and fewer lanes mean larger reads and fewer decoders.
  static size_t WidthOf(const OpenArgs& args) {
    const size_t lanes =
        std::min(kMaxInterleavedSplits,
                 args.order.shuffle.value_or(ShuffleRequest()).max_open_splits);
    if (args.resume.version1 != 0) return lanes;
    return std::clamp<size_t>(
        std::bit_floor(kLanesOfAllSources / args.budget().open_inputs()), 1,
        lanes);
  }

  void AddToPlan(const RotatedSplit& rotated) {
    FileSplit& first = plan_.emplace_back(rotated.split);
    if (rotated.entry > first.begin) {
      first.begin = rotated.entry;
      plan_.emplace_back(rotated.split).end = rotated.entry;
    }
    starts_.push_back(std::ssize(plan_));
  }

  size_t pieces() const { return starts_.size() - 1; }
  SplitPosition StartOf(size_t piece) const { return {starts_[piece]}; }
  // The range of the plan's splits that make up the piece with this position.
  std::pair<int64_t, int64_t> PieceOf(const SplitPosition& position) const {
    const auto end = std::ranges::upper_bound(starts_, position.split);
    return {end[-1], *end};
  }

  int64_t SizeOf(const FileSplit& split) const {
    const __int128_t bytes = run_.source->EndOf(split) - split.begin;
    return static_cast<int64_t>(bytes * split.slice.width() /
                                StreamSlice::kWhole);
  }

  void Restore(const StageState& state) {
    const std::span<const int64_t> numbers = state.List("lanes");
    const size_t lanes = numbers.size() / SplitPosition::kNumbers;
    if (lanes == 0 || lanes > size_t{kMaxInterleavedSplits} ||
        numbers.size() % SplitPosition::kNumbers != 0) {
      FailState("the number of open files is impossible");
    }
    for (size_t i = 0; i < lanes; ++i) {
      AddLane(SplitPosition::From(
          numbers.subspan(i * SplitPosition::kNumbers, SplitPosition::kNumbers),
          plan_.size()));
    }
    turns_.turn = state.Number("turn", static_cast<int64_t>(lanes) - 1);
    const size_t quota = turns_.lanes[turns_.turn].quota;
    turns_.given = state.Number("given", static_cast<int64_t>(quota) - 1);
    turns_.next = state.Number("next", static_cast<int64_t>(pieces()));
  }

  // Turns are in proportion to size, so that uneven pieces end together.
  RoundRobin::Lane LaneAt(const SplitPosition& position) const {
    int64_t size = 0;
    for (auto [i, end] = PieceOf(position); i < end; ++i)
      size += SizeOf(plan_[i]);
    const int64_t quota = (kMeanTurn * size + mean_size_ / 2) / mean_size_;
    return {position,
            static_cast<size_t>(std::clamp<int64_t>(quota, 1, kMaxTurn))};
  }

  std::unique_ptr<SplitPrefetcher> PieceAt(const SplitPosition& position) {
    ReadRange range = {position,
                       {plan_.begin() + position.split,
                        plan_.begin() + PieceOf(position).second}};
    return std::make_unique<SplitPrefetcher>(run_, storage_, std::move(range),
                                             block_);
  }

  void AddLane(const SplitPosition& position) {
    turns_.lanes.push_back(LaneAt(position));
    feeds_.push_back({PieceAt(position)});
  }

  // Whether the lane whose turn it is has a row.
  bool PrepareTurn() {
    while (!exhausted()) {
      RoundRobin::Lane& lane = turns_.lanes[turns_.turn];
      Feed& feed = feeds_[turns_.turn];
      if (lane.rows_left() > 0 || TakeBlock(lane, feed)) return true;
      if (!feed.piece->done()) return false;
      ReplaceLane();
    }
    return false;
  }

  bool TakeBlock(RoundRobin::Lane& lane, Feed& feed) const {
    feed.block = feed.piece->Pop();
    if (!feed.block) return false;
    feed.blocks_per_turn = (lane.quota - 1) / feed.block->rows() + 1;
    feed.rows_per_selection =
        2 * block_.bytes * feed.block->rows() / feed.block->bytes() + 1;
    lane = {lane.Last(), lane.quota,
            std::static_pointer_cast<const SplitCursor>(feed.block->cursor)};
    return true;
  }

  void ReplaceLane() {
    const auto turn = static_cast<ptrdiff_t>(turns_.turn);
    turns_.given = 0;
    if (turns_.next < pieces()) {
      const SplitPosition position = StartOf(turns_.next++);
      if (upcoming_.empty()) upcoming_.push_back(PieceAt(position));
      turns_.lanes[turn] = LaneAt(position);
      feeds_[turn] = {std::move(upcoming_.front())};
      upcoming_.pop_front();
    } else {
      turns_.lanes.erase(turns_.lanes.begin() + turn);
      feeds_.erase(feeds_.begin() + turn);
      if (turns_.turn == feeds_.size()) turns_.turn = 0;
    }
  }

  // Only one core at a time reads a lane, so each needs a whole turn's records
  // ready.
  void ReadAhead() {
    const size_t spare =
        2 * run_.context->threads() / std::max<size_t>(feeds_.size(), 1);
    for (size_t i = 0, at = turns_.turn; i < feeds_.size(); ++i, ++at) {
      Feed& feed = feeds_[at < feeds_.size() ? at : at - feeds_.size()];
      // A lane that has used up its block needs another, unless rows are large.
      const bool needed =
          i == 0 || (!feed.block && feed.rows_per_selection != 1);
      feed.piece->ReadAhead(feed.blocks_per_turn + spare, needed);
    }
    const size_t width = std::min(2 * run_.context->threads(), feeds_.size());
    while (upcoming_.size() < width &&
           turns_.next + upcoming_.size() < pieces()) {
      upcoming_.push_back(PieceAt(StartOf(turns_.next + upcoming_.size())));
    }
    const size_t ready =
        storage_.remote() ? std::min(StartDownloads(), width) : width;
    for (size_t i = 0; i < std::min(ready, upcoming_.size()); ++i)
      upcoming_[i]->ReadAhead(1, false);
  }

  // Lanes that are near their ends need less room for downloads. This divides
  // that room equally among the pieces that will follow them. Returns how many
  // upcoming pieces have started all their downloads.
  size_t StartDownloads() {
    constexpr size_t kMaxDownloading = 256;
    int64_t room = storage_.capacity();
    int64_t ending = 0;
    for (const Feed& feed : feeds_) {
      const int64_t bytes = feed.piece->footprint();
      room -= bytes;
      if (bytes < storage_.window()) ++ending;
    }
    size_t whole = 0;
    for (size_t i = 0; i < kMaxDownloading && turns_.next + i < pieces();
         ++i, --ending) {
      if (i == upcoming_.size())
        upcoming_.push_back(PieceAt(StartOf(turns_.next + i)));
      SplitPrefetcher& piece = *upcoming_[i];
      int64_t part = room / std::max<int64_t>(ending, 1);
      if (piece.footprint() <= part) {
        if (!piece.StartDownloads()) break;
        room -= piece.footprint();
        if (whole == i) ++whole;
      } else {
        part -= part % storage_.chunk_bytes();
        if (part <= 0 || !piece.StartDownloads(part)) break;
        room -= part;
      }
    }
    return whole;
  }

  size_t MaxRows() const {
    size_t max = kMaxGathered;
    for (const Feed& feed : feeds_) {
      if (feed.block) max = std::min(max, feed.rows_per_selection);
    }
    return max;
  }

  // The driver only finds where the turns end. The task takes them again, to
  // pick the rows.
  std::function<Block()> SelectRows(size_t max) {
    const auto cursor = std::make_shared<RoundRobinCursor>(turns_);
    const size_t rows = turns_.TakeTurns(max);
    std::vector<RowSelection::Part> parts(feeds_.size());  // By lane.
    for (size_t i = 0; i < feeds_.size(); ++i) {
      parts[i].rows = turns_.lanes[i].row - cursor->start.lanes[i].row;
      if (parts[i].rows == 0) continue;
      BlockPtr& block = feeds_[i].block;
      parts[i].block = turns_.lanes[i].rows_left() > 0
                           ? block
                           : std::exchange(block, nullptr);
    }
    return [source = run_.source, cursor, rows,
            parts = std::move(parts)]() mutable {
      RowSelection selection = {source->schema(), cursor,
                                cursor->start.Picks(parts, rows),
                                std::move(parts)};
      std::erase_if(selection.parts,
                    [](const auto& part) { return part.rows == 0; });
      return selection();
    };
  }

  SourceRun run_;
  const BlockSize block_;
  std::vector<FileSplit> plan_;
  // Where each piece starts in `plan_`, followed by the plan's size.
  std::vector<int64_t> starts_ = {0};
  Storage storage_;
  int64_t mean_size_ = 0;
  RoundRobin turns_;
  std::vector<Feed> feeds_;  // One per lane.
  std::deque<std::unique_ptr<SplitPrefetcher>>
      upcoming_;  // From `turns_.next` on.
};

}  // namespace

std::unique_ptr<Stage> OpenInterleaved(const SourceOp& source,
                                       const std::vector<RotatedSplit>& splits,
                                       const OpenArgs& args) {
  return std::make_unique<InterleavedSource>(source, splits, args);
}

}  // namespace pipeline::internal
