#include "src/stages/draw.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "src/runtime/row_feed.h"
#include "src/stages/chain.h"

namespace pipeline::internal {
namespace {

constexpr const char* kDrawnKey = "drawn";
constexpr const char* kMembersKey = "members";

// Within one of its blocks, every lane's rows come from a single block, and no
// lane ends. So a position is the state at the start, plus the draws made.
class DrawStage : public Stage {
 public:
  DrawStage(DrawPlan plan, const StageState& state, const OpenArgs& args)
      : plan_(std::move(plan)),
        context_(&args.context),
        opening_(args),
        lanes_(plan_.lanes.size()),
        drawn_(lanes_.size()),
        members_(lanes_.size()),
        finished_(lanes_.size()) {
    if (!state.empty()) Restore(state);
    for (size_t i = 0; i < lanes_.size(); ++i)
      OpenLane(i, state.empty() ? StageState() : state.inputs[i]);
    opening_.rereading = false;
  }

  BlockPtr Next() override {
    for (size_t i = 0; i < lanes_.size(); ++i) {
      if (plan_.weights.Has(i)) lanes_[i].feed->Ready();  // So all read ahead.
    }
    while (!done()) {
      const size_t index = plan_.weights.Draw(plan_.key, draws_);
      RowFeed& feed = *lanes_[index].feed;
      if (feed.Ready()) return BeginsLastTrip(index) ? nullptr : Gather();
      if (!feed.done()) break;
      if (members_[index] + 1 == std::ssize(plan_.lanes[index].members)) {
        End(index);
      } else {
        ++members_[index];
        OpenLane(index, {});
      }
    }
    return nullptr;
  }

  bool done() const override {
    return over_ || plan_.weights.empty() ||
           (plan_.ends_with_first && !ended_.empty());
  }

 private:
  struct Lane {
    std::optional<RowFeed> feed;
    std::optional<Block> rows;  // The feed's block, with the common fields.
    size_t drawn = 0;           // For the block being gathered.
  };

  void Restore(const StageState& state) {
    const size_t count = lanes_.size();
    if (state.inputs.size() != count) FailState("a mix has other inputs");
    draws_ = state.Number(kDrawsKey);
    if (state.Has(kDrawnKey)) drawn_ = state.Counts(kDrawnKey, count);
    if (state.Has(kMembersKey)) members_ = state.Counts(kMembersKey, count);
    for (const int64_t index : state.List(kEndedKey)) {
      if (static_cast<size_t>(index) >= count)
        FailState("a mix has other inputs");
      End(index);
    }
    for (size_t i = 0; i < count; ++i) {
      if (members_[i] >= std::ssize(plan_.lanes[i].members))
        FailState("a concatenate has other inputs");
      const StageState* trip = state.inputs[i].Find(ChainStage::kLinkKey);
      if (trip != nullptr) finished_[i] = trip->Number(ChainStage::kLinkKey);
    }
  }

  void OpenLane(size_t index, const StageState& state) {
    const DrawPlan::Lane& lane = plan_.lanes[index];
    const DrawPlan::Member& member = lane.members[members_[index]];
    OpenArgs args =
        OpenArgs(*context_, state, opening_).ForBranch(state, member.branch);
    args.passes = plan_.passes;
    if (args.shuffling)
      args.shuffling->lanes = std::min(args.shuffling->lanes, lane.width);
    lanes_[index].feed.emplace(*member.op, args);
  }

  void End(size_t index) {
    plan_.weights.Remove(index);
    ended_.push_back(static_cast<int64_t>(index));
  }

  // Whether the lane's next row is of a trip that lies beyond the end.
  bool BeginsLastTrip(size_t index) {
    if (!plan_.is_over) return false;
    const int64_t trip =
        LinkOf(*lanes_[index].feed->block()).value_or(finished_[index]);
    if (trip == std::exchange(finished_[index], trip)) return false;
    return over_ = plan_.is_over(finished_);
  }

  // Draws for as long as the lanes have rows at hand.
  std::vector<int64_t> Draw() {
    constexpr size_t kMostRows = 1024;
    constexpr size_t kBlockBytes = size_t{256} << 10;
    std::vector<int64_t> picks;
    for (size_t bytes = 0; picks.size() < kMostRows && bytes < kBlockBytes;) {
      const size_t index = plan_.weights.Draw(plan_.key, draws_ + picks.size());
      Lane& lane = lanes_[index];
      // Conforming may throw, which must not overtake rows already drawn.
      if (!lane.rows && picks.empty())
        lane.rows = plan_.fields.Conform(*lane.feed->block());
      if (!lane.rows || lane.drawn == lane.feed->left()) break;
      ++lane.drawn;
      bytes += lane.rows->bytes() / lane.rows->rows();
      picks.push_back(static_cast<int64_t>(index));
    }
    return picks;
  }

  BlockPtr Gather() {
    const auto picks = std::make_shared<const std::vector<int64_t>>(Draw());
    auto cursor = CursorFor(picks);
    const SchemaPtr& fields = plan_.fields.schema();
    BlockBuilder builder(fields ? fields : NoFields(), picks->size());
    std::vector<size_t> taken(lanes_.size());
    for (const int64_t index : *picks) {
      builder.Append(*lanes_[index].rows,
                     lanes_[index].feed->row() + taken[index]++);
    }
    for (size_t i = 0; i < lanes_.size(); ++i) {
      Lane& lane = lanes_[i];
      if (lane.drawn == 0) continue;
      builder.Keep(*lane.rows, lane.drawn);
      drawn_[i] += static_cast<int64_t>(lane.drawn);
      if (lane.drawn == lane.feed->left()) lane.rows.reset();
      lane.feed->Advance(std::exchange(lane.drawn, 0));
    }
    draws_ += picks->size();
    auto block = std::make_shared<Block>(builder.Finish());
    block->cursor = std::move(cursor);
    if (!plan_.source.empty() && fields) AddSources(*block, picks);
    return block;
  }

  void AddSources(Block& block,
                  const std::shared_ptr<const std::vector<int64_t>>& picks) {
    if (!schema_) schema_ = WithSourceField(block.schema, plan_.source);
    block.schema = schema_;
    Column& column = block.columns.emplace_back();
    for (const int64_t& index : *picks)
      column.cells.push_back({reinterpret_cast<const char*>(&index)});
    column.owner = picks;
  }

  std::shared_ptr<const Cursor> CursorFor(
      std::shared_ptr<const std::vector<int64_t>> picks) const {
    std::vector<Position> before;
    std::vector<Position> next;  // After each lane's next row.
    for (const Lane& lane : lanes_) {
      before.push_back(lane.feed->position());
      next.push_back(lane.rows ? lane.rows->After(lane.feed->row())
                               : Position());
    }
    return MakeCursor([before = std::move(before), next = std::move(next),
                       picks = std::move(picks), draws = draws_, ended = ended_,
                       earlier = drawn_, members = members_,
                       finish = finish_](size_t row) {
      std::vector<int64_t> drawn = earlier;
      for (size_t i = 0; i <= row; ++i) ++drawn[(*picks)[i]];
      StageState state = {{{kDrawsKey, {static_cast<int64_t>(draws + row + 1)}},
                           {kEndedKey, ended},
                           {kDrawnKey, drawn}}};
      if (*std::max_element(members.begin(), members.end()) > 0)
        state.values[kMembersKey] = members;
      for (size_t i = 0; i < drawn.size(); ++i) {
        const size_t taken = drawn[i] - earlier[i];
        state.inputs.push_back(
            taken == 0
                ? before[i].Save()
                : Position{next[i].cursor, next[i].row + taken - 1}.Save());
      }
      (*finish)(state, drawn);
      return state;
    });
  }

  DrawPlan plan_;
  // Shared, since every cursor needs it.
  const std::shared_ptr<const decltype(DrawPlan::finish)> finish_ =
      std::make_shared<decltype(DrawPlan::finish)>(plan_.finish);
  Context* context_;
  Opening opening_;
  SchemaPtr schema_;  // With the field that names the source.
  std::deque<Lane> lanes_;
  uint64_t draws_ = 0;
  std::vector<int64_t> ended_;
  bool over_ = false;
  // By lane: its rows so far, which member it is at, and its finished trips.
  std::vector<int64_t> drawn_;
  std::vector<int64_t> members_;
  std::vector<int64_t> finished_;
};

}  // namespace

std::unique_ptr<Stage> OpenDraws(DrawPlan plan, const StageState& state,
                                 const OpenArgs& args) {
  return std::make_unique<DrawStage>(std::move(plan), state, args);
}

SchemaPtr WithSourceField(const SchemaPtr& schema, const std::string& source) {
  if (source.empty()) return schema;
  Schema fields = *schema;
  fields.push_back({source, DType::kInt64});
  return MakeSchema(std::move(fields));
}

}  // namespace pipeline::internal
