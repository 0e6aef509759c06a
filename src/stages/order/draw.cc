#include "src/stages/order/draw.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "src/engine/row_feed.h"
#include "src/stages/order/chain.h"
#include "src/stages/order/draw_cursor.h"
#include "src/stages/order/length_schedule.h"

namespace pipeline::internal {
namespace {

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
    if (plan_.find_counted) StartSchedule(state);
    for (size_t i = 0; i < lanes_.size(); ++i)
      OpenLane(i, state.empty() ? StageState() : state.inputs[i]);
    args_.resume.rereading = false;
  }

  BlockPtr Next() override {
    ReadAhead();
    while (!done()) {
      const size_t index = NextLane(0);
      Start(index);
      RowFeed& feed = *lanes_[index].feed;
      if (feed.Ready()) {
        if (BeginsLastTrip(index)) break;
        if (!schedule_ || schedule_->measured()) return Gather();
        if (!lanes_[index].rows) TakeBlock(index, true);
        if (!Measure(*schedule_)) FailNoLength(index);
        continue;
      }
      if (!feed.done()) break;
      if (members_[index] + 1 == std::ssize(plan_.lanes[index].members)) {
        End(index);
        if (schedule_) schedule_->RemoveFront();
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
    // How many rows in a row had no length, and the first one's repetition.
    int64_t empty_rows = 0;
    int64_t empty_since = 0;
  };

  static constexpr int64_t kMaxEmptyRows = 1'000'000;

  // The lane of the row that follows the next `ahead` rows. A schedule has
  // already passed those.
  size_t NextLane(size_t ahead) const {
    return schedule_ ? schedule_->front()
                     : plan_.weights.Draw(plan_.key, draws_ + ahead);
  }

  void StartSchedule(const StageState& state) {
    const size_t count = lanes_.size();
    LengthSchedule& schedule =
        schedule_.emplace(state.Has(kLengthsKey) && !plan_.reweighted
                              ? state.Counts(kLengthsKey, count)
                              : std::vector<int64_t>(count));
    for (size_t i = 0; i < count; ++i) {
      if (!plan_.weights.Has(i)) continue;
      schedule.Add(i, plan_.weights.WidthOf(i),
                   Hash({plan_.key, plan_.lanes[i].members[0].branch}));
    }
  }

  // Measures the next row of the lane at the front. A tombstone has no length.
  // False, and nothing changes, if the lane has had none for too long.
  bool Measure(LengthSchedule& schedule) {
    Lane& lane = lanes_[schedule.front()];
    const size_t row = lane.feed->row() + lane.drawn;
    int64_t length = 0;
    if (lane.rows->FaultAt(row) == nullptr) {
      if (!counted_) counted_ = plan_.find_counted(*lane.rows->schema);
      length = lane.rows->view(counted_->index).length(row, counted_->axis);
    }
    if (length == 0 && plan_.max_empty_trips > 0) {
      const int64_t trip = TripOf(schedule.front());
      if (lane.empty_rows == 0) lane.empty_since = trip;
      if (lane.empty_rows == kMaxEmptyRows ||
          trip - lane.empty_since >= plan_.max_empty_trips)
        return false;
    }
    lane.empty_rows = length == 0 ? lane.empty_rows + 1 : 0;
    schedule.Measure(length);
    return true;
  }

  [[noreturn]] void FailNoLength(size_t index) const {
    Fail(Code::kFailedPrecondition,
         "The last {} records from {} were all empty or damaged, so the mix "
         "cannot keep its weights. Give that input no weight, or drop its "
         "empty records with filter_length.",
         lanes_[index].empty_rows,
         plan_.lanes[index].members[0].op->DataName());
  }

  // Half by weight and half equally, since a rare input may have large records.
  void DivideBudget(const Budget& budget) {
    for (size_t i = 0; i < lanes_.size(); ++i)
      unstarted_ += plan_.weights.Has(i) ? 1 : 0;
    const double equal = 1 / std::max(static_cast<double>(unstarted_), 1.0);
    for (size_t i = 0; i < lanes_.size(); ++i) {
      const int64_t peers = plan_.lanes[i].peers;
      lanes_[i].budget = budget.Part((plan_.weights.ShareOf(i) + equal) / 2,
                                     peers > 0 ? peers : std::ssize(lanes_));
    }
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
  // that the first batch does not wait for all of them. A schedule needs a row
  // of each at once.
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
             draws_started_ < draws_ + kDrawsAhead && !done()) {
        const size_t index =
            schedule_ ? next_to_start_++
                      : plan_.weights.Draw(plan_.key, draws_started_++);
        if (plan_.weights.Has(index)) Start(index);
      }
      if (awaited_.size() == polled) return;
    }
  }

  void Restore(const StageState& state) {
    const size_t count = lanes_.size();
    if (state.inputs.size() != count) FailState("a mix has other inputs");
    draws_ = state.Number(kDrawsKey);
    if (state.Has(kDrawnKey) && !plan_.reweighted)
      drawn_ = state.Counts(kDrawnKey, count);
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
    // The pass may have been waiting only for an input that is now left out.
    over_ = plan_.reweighted && plan_.is_over && plan_.is_over(finished_);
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
      const size_t index = NextLane(picks.size());
      Lane& lane = lanes_[index];
      if (!lane.rows && !TakeBlock(index, picks.empty())) break;
      if (lane.drawn == lane.feed->left()) break;
      if (schedule_ && !schedule_->measured()) {
        if (!Measure(*schedule_)) break;
        continue;
      }
      if (schedule_) cursor.lengths.push_back(schedule_->Give());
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
      DrawSnapshot now = {static_cast<int64_t>(draws_),
                          {},
                          drawn_,
                          members_,
                          ended_,
                          {},
                          finish_};
      if (schedule_) now.lengths = schedule_->totals();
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
  // These three are for drawing by length.
  std::optional<LengthSchedule> schedule_;
  std::optional<CountedField> counted_;
  size_t next_to_start_ = 0;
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
