#include "src/stages/order/draw.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <span>
#include <utility>

#include "src/engine/row_feed.h"
#include "src/stages/order/chain.h"

namespace pipeline::internal {
namespace {

// Where all lanes stand.
struct DrawSnapshot {
  int64_t draws = 0;
  std::vector<Position> positions{};
  std::vector<int64_t> drawn{};
  std::vector<int64_t> members{};
  std::vector<int64_t> ended{};
  std::shared_ptr<const FinishDrawState> finish{};
};

// It holds only what its block changed, and points to the previous cursor, so
// lanes that were not drawn add nothing to its cost.
struct DrawCursor : Cursor {
  StageState SaveAfter(size_t row) const override {
    std::vector<const DrawCursor*> chain;
    for (const DrawCursor* link = this; link != nullptr;
         link = link->previous.get())
      chain.push_back(link);
    std::ranges::reverse(chain);

    DrawSnapshot now = *snapshot;
    std::vector<size_t> taken(now.drawn.size());
    for (const DrawCursor* link : chain) {
      const size_t count = link == this ? row + 1 : link->picks->size();
      for (const int64_t lane : std::span(*link->picks).first(count)) {
        ++taken[lane];
        ++now.drawn[lane];
        ++now.draws;
      }
      for (const auto& [lane, first] : link->firsts) {
        if (const size_t given = std::exchange(taken[lane], 0); given > 0)
          now.positions[lane] = {first.cursor, first.row + given - 1};
      }
    }

    StageState state = {{{kDrawsKey, {now.draws}},
                         {kEndedKey, now.ended},
                         {kDrawnKey, now.drawn}}};
    if (*std::ranges::max_element(now.members) > 0)
      state.values[kMembersKey] = now.members;
    for (const Position& position : now.positions)
      state.inputs.push_back(position.Save());
    (*now.finish)(state, now.drawn);
    return state;
  }

  // Whether the next block's cursor should start from a new snapshot.
  bool IsLongChain() const {
    constexpr size_t kMaxLinks = 256;  // They are destroyed by recursion.
    return links == kMaxLinks || rows >= snapshot->positions.size();
  }

  std::shared_ptr<const DrawSnapshot> snapshot;
  std::shared_ptr<const DrawCursor> previous;  // Null just after the snapshot.
  size_t links = 0;  // The blocks since the snapshot, with this one.
  size_t rows = 0;   // Their rows.
  // Each row's lane.
  std::shared_ptr<const std::vector<int64_t>> picks;
  // The lanes that were drawn, each with the position after its first row. A
  // lane's rows all come from one block.
  std::vector<std::pair<size_t, Position>> firsts;
};

// Within one output block, each lane's rows come from a single input block, and
// no lane ends. Lanes that are not drawn add nothing to a block's cost.
class DrawStage : public Stage {
 public:
  DrawStage(DrawPlan plan, const StageState& state, const OpenArgs& args)
      : plan_(std::move(plan)),
        args_(args.ForLater()),
        lanes_(plan_.lanes.size()),
        drawn_(lanes_.size()),
        members_(lanes_.size()),
        finished_(lanes_.size()) {
    DivideBudget(args.budget());
    if (!state.empty()) Restore(state);
    for (size_t i = 0; i < lanes_.size(); ++i)
      OpenLane(i, state.empty() ? StageState() : state.inputs[i]);
    args_.resume.rereading = false;
  }

  BlockPtr Next() override {
    ReadAhead();
    while (!done()) {
      const size_t index = plan_.weights.Draw(plan_.key, draws_);
      Start(index);
      RowFeed& feed = *lanes_[index].feed;
      if (feed.Ready()) return BeginsLastTrip(index) ? nullptr : Gather();
      if (!feed.done()) break;
      if (members_[index] + 1 == std::ssize(plan_.lanes[index].members)) {
        End(index);
      } else {
        ++members_[index];
        OpenLane(index, {});
        Await(index);
      }
      last_cursor_ = nullptr;
    }
    return nullptr;
  }

  bool done() const override {
    return over_ || plan_.weights.empty() ||
           (plan_.ends_with_first && !ended_.empty());
  }

 private:
  struct Lane {
    std::optional<Budget> budget;
    std::optional<RowFeed> feed;
    bool started = false;
    bool awaited = false;
    std::optional<Block> rows;  // The feed's block, with the common fields.
    SchemaPtr schema;  // The last input schema that was found to match.
    size_t row_bytes = 0;
    size_t drawn = 0;  // For the block being gathered.
  };

  // Half by weight and half equally, since a rare input may have large records.
  void DivideBudget(const Budget& budget) {
    for (size_t i = 0; i < lanes_.size(); ++i)
      unstarted_ += plan_.weights.Has(i) ? 1 : 0;
    const double equal = 1 / static_cast<double>(unstarted_);
    for (size_t i = 0; i < lanes_.size(); ++i)
      lanes_[i].budget = budget.Part((plan_.weights.ShareOf(i) + equal) / 2,
                                     std::ssize(lanes_));
  }

  // Makes ReadAhead() poll the lane until it has a block.
  void Await(size_t index) {
    if (!std::exchange(lanes_[index].awaited, true)) awaited_.push_back(index);
  }

  void Start(size_t index) {
    if (std::exchange(lanes_[index].started, true)) return;
    --unstarted_;
    Await(index);
  }

  // Lanes start in the order in which they will be drawn, a few at a time, so
  // that the first batch does not wait for all of them.
  void ReadAhead() {
    constexpr size_t kMaxStarting = 16;
    constexpr uint64_t kDrawsAhead = 4096;
    while (true) {
      std::erase_if(awaited_, [this](size_t index) {
        Lane& lane = lanes_[index];
        lane.awaited = !lane.feed->Ready() && !lane.feed->done();
        return !lane.awaited;
      });
      const size_t polled = awaited_.size();
      draws_started_ = std::max(draws_started_, draws_);
      while (unstarted_ > 0 && awaited_.size() < kMaxStarting &&
             draws_started_ < draws_ + kDrawsAhead && !done())
        Start(plan_.weights.Draw(plan_.key, draws_started_++));
      if (awaited_.size() == polled) return;
    }
  }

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
    OpenArgs args = args_.ForBranch(state, member.branch);
    args.order.passes = plan_.passes;
    args.budget_part = lanes_[index].budget;

    if (auto& shuffle = args.order.shuffle) {
      shuffle->max_open_splits =
          std::min(shuffle->max_open_splits, lane.max_open_splits);
    }
    lanes_[index].feed.emplace(*member.op, args);
  }

  void End(size_t index) {
    if (plan_.weights.Has(index) && !std::exchange(lanes_[index].started, true))
      --unstarted_;
    plan_.weights.Remove(index);
    ended_.push_back(static_cast<int64_t>(index));
  }

  int64_t TripOf(size_t index) const {
    return LinkOf(*lanes_[index].feed->block()).value_or(finished_[index]);
  }

  // Whether the lane's next row begins a repetition that ends the pass.
  bool BeginsLastTrip(size_t index) {
    if (!plan_.is_over) return false;
    const int64_t trip = TripOf(index);
    if (trip == std::exchange(finished_[index], trip)) return false;
    return over_ = plan_.is_over(finished_);
  }

  // Sets the lane's `rows` to its feed's block, if there is one. If that might
  // begin a repetition or throw, it is done only for the `first` draw of an
  // output block, so that the rows already drawn come out before.
  bool TakeBlock(size_t index, bool first) {
    Lane& lane = lanes_[index];
    const BlockPtr& block = lane.feed->block();
    if (!first && (!block || block->schema != lane.schema ||
                   (plan_.is_over && TripOf(index) != finished_[index])))
      return false;
    lane.rows = plan_.fields.Conform(*block);
    lane.schema = block->schema;
    lane.row_bytes = lane.rows->bytes() / lane.rows->rows();
    return true;
  }

  // Draws for as long as the lanes have rows at hand, and adds to the cursor.
  std::vector<int64_t> Draw(DrawCursor& cursor) {
    constexpr size_t kMaxRows = 1024;
    constexpr size_t kBlockBytes = size_t{256} << 10;
    std::vector<int64_t> picks;
    for (size_t bytes = 0; picks.size() < kMaxRows && bytes < kBlockBytes;) {
      const size_t index = plan_.weights.Draw(plan_.key, draws_ + picks.size());
      Lane& lane = lanes_[index];
      if (!lane.rows && !TakeBlock(index, picks.empty())) break;
      if (lane.drawn == lane.feed->left()) break;
      if (lane.drawn++ == 0)
        cursor.firsts.emplace_back(index, lane.rows->After(lane.feed->row()));
      bytes += lane.row_bytes;
      picks.push_back(static_cast<int64_t>(index));
    }
    return picks;
  }

  BlockPtr Gather() {
    const std::shared_ptr<DrawCursor> cursor = StartCursor();
    const auto picks =
        std::make_shared<const std::vector<int64_t>>(Draw(*cursor));
    cursor->picks = picks;
    cursor->rows += picks->size();
    const SchemaPtr& fields = plan_.fields.schema();
    BlockBuilder builder(fields ? fields : NoFields(), picks->size());
    for (const auto& [index, first] : cursor->firsts) {
      Lane& lane = lanes_[index];
      builder.Keep(*lane.rows, std::exchange(lane.drawn, 0));
    }
    for (const int64_t index : *picks) {
      Lane& lane = lanes_[index];
      builder.Append(*lane.rows, lane.feed->row() + lane.drawn++);
    }
    auto block = std::make_shared<Block>(builder.Finish());
    for (const auto& [index, first] : cursor->firsts) {
      Lane& lane = lanes_[index];
      drawn_[index] += static_cast<int64_t>(lane.drawn);
      if (lane.drawn == lane.feed->left()) {
        lane.rows.reset();
        Await(index);
      }
      lane.feed->Advance(std::exchange(lane.drawn, 0));
    }
    draws_ += picks->size();
    block->cursor = last_cursor_ = cursor;
    if (!plan_.source.empty() && fields) AddSources(*block, picks);
    return block;
  }

  void AddSources(Block& block,
                  const std::shared_ptr<const std::vector<int64_t>>& picks) {
    if (!schema_) schema_ = WithSourceField(block.schema, plan_.source);
    block.schema = schema_;
    ColumnBuilder column(schema_->back(), picks->size());
    column.SetStrided(picks->data(), sizeof(int64_t), {});
    column.Keep(picks);
    block.columns.push_back(column.Finish());
  }

  std::shared_ptr<DrawCursor> StartCursor() const {
    auto cursor = std::make_shared<DrawCursor>();
    if (last_cursor_ && !last_cursor_->IsLongChain()) {
      cursor->snapshot = last_cursor_->snapshot;
      cursor->previous = last_cursor_;
      cursor->links = last_cursor_->links;
      cursor->rows = last_cursor_->rows;
    } else {
      DrawSnapshot now = {
          static_cast<int64_t>(draws_), {}, drawn_, members_, ended_, finish_};
      for (const Lane& lane : lanes_)
        now.positions.push_back(lane.feed->position());
      cursor->snapshot = std::make_shared<const DrawSnapshot>(std::move(now));
    }
    ++cursor->links;
    return cursor;
  }

  DrawPlan plan_;
  // Shared, since every cursor needs it.
  const std::shared_ptr<const FinishDrawState> finish_ =
      std::make_shared<FinishDrawState>(plan_.finish);
  OpenArgs args_;
  SchemaPtr schema_;  // With the field that names the source.
  std::deque<Lane> lanes_;
  size_t unstarted_ = 0;  // Of the lanes that have weight.
  std::vector<size_t> awaited_;
  uint64_t draws_ = 0;
  uint64_t draws_started_ = 0;  // Lanes have been started up to this draw.
  // Null if a lane has ended or changed its member since.
  std::shared_ptr<const DrawCursor> last_cursor_;
  std::vector<int64_t> ended_;
  bool over_ = false;
  // By lane: the rows given, the current member, and the finished repetitions.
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
