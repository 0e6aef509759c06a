// The stage that delivers a table's rows. Every row group's size is known
// beforehand, so the order depends only on the shuffle's key, and a state is
// just the number of rows delivered.

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "src/base/fail.h"
#include "src/base/url.h"
#include "src/formats/arrow/row_group.h"
#include "src/formats/arrow/row_group_cache.h"
#include "src/formats/arrow/row_group_round.h"
#include "src/formats/arrow/row_group_sizes.h"
#include "src/readers/memory_source.h"

namespace pipeline::internal {
namespace {

// A round is read in one phase if its row groups fit in memory. Otherwise each
// phase holds the rows of some turns, and decodes their row groups again.
// Phases do not show in the order.
class ArrowStage : public Stage {
 public:
  ArrowStage(const ArrowOp& op, const OpenArgs& args)
      : op_(&op),
        context_(&args.context),
        budget_(args.budget()),
        copy_(static_cast<uint32_t>(args.order.branch)),
        open_inputs_(args.budget().open_inputs()),
        delivered_(args.state.Count("records")),
        rounds_(PlanRounds(op, args)) {
    int64_t skip = delivered_;
    for (; !done(); ++round_index_) {
      const int64_t rows = RowsOfSpans(rounds_[round_index_]);
      if (skip < rows) break;
      skip -= rows;
    }
    if (!done()) {
      round_.emplace(rounds_[round_index_], skip);
    } else if (skip > 0) {
      FailState("it is past the last row");
    }
    unplanned_ = {round_index_, skip};
    EstimateSizes(1);
  }

  BlockPtr Next() override {
    if (done()) return nullptr;
    if (phases_.empty()) ReadAhead();
    std::shared_ptr<Block> block =
        round_->lanes() == 1 ? NextFromOneLane() : NextInterleaved();
    if (block) {
      block->cursor = MemorySource::CursorAfter(delivered_);
      delivered_ += std::ssize(block->addresses);
      phases_.front().rows_left -= std::ssize(block->addresses);
    }
    const std::optional<double> expansion = LargestExpansion();
    if (phases_.front().rows_left == 0) phases_.pop_front();
    if (round_->done()) {
      if (++round_index_ == rounds_.size()) return block;
      round_.emplace(rounds_[round_index_], 0);
    }
    if (expansion) ReplanForDecodedSizes(*expansion);
    ReadAhead();
    return block;
  }

  bool done() const override { return round_index_ == rounds_.size(); }

 private:
  struct Lane {
    std::vector<RowSpan> left;  // Not yet in `block`; the last comes first.
    size_t group = 0;
    std::shared_ptr<Block> block{};
    size_t row = 0;
  };
  // The rows that a phase wants.
  struct PhasePlan {
    std::vector<Lane> lanes;
    std::vector<std::vector<RowSpan>> groups;
  };
  struct Phase {
    int64_t rows_left = 0;
    std::vector<Lane> lanes;
    std::vector<std::unique_ptr<RowGroupCache>> groups{};
  };
  struct Place {
    size_t round = 0;
    int64_t rows = 0;  // Of that round, before the place.
  };

  // What a span gives between its `from`th and `to`th row, in reverse.
  static std::vector<RowSpan> PartOf(const RowSpan& span, int64_t from,
                                     int64_t to) {
    const int64_t tail_rows = span.rows() - span.entry;
    RowSpan head = span;
    RowSpan tail = span;
    head.begin = span.begin + std::max<int64_t>(from - tail_rows, 0);
    head.end = span.begin + to - tail_rows;
    tail.begin = span.begin + span.entry + from;
    tail.end = span.begin + span.entry + std::min(to, tail_rows);
    std::vector<RowSpan> parts = {head, tail};
    std::erase_if(parts, [](const RowSpan& part) { return part.rows() <= 0; });
    return parts;
  }

  void EstimateSizes(double expansion) {
    sizes_.emplace(*op_, expansion);
    limits_ = sizes_->LimitsFor(context_->budget().limit(), open_inputs_);
  }

  // For so many rows from `unplanned_` on.
  PhasePlan PlanPhase(int64_t rows) const {
    const std::vector<RowSpan>& spans = rounds_[unplanned_.round];
    const RowGroupRound from(spans, unplanned_.rows);
    const RowGroupRound to(spans, unplanned_.rows + rows);
    PhasePlan plan;
    std::map<std::pair<int32_t, int64_t>, size_t> numbers;
    for (size_t i = 0; i < spans.size(); ++i) {
      Lane& lane = plan.lanes.emplace_back(
          Lane{PartOf(spans[i], from.delivered(i), to.delivered(i))});
      if (lane.left.empty()) continue;
      lane.group =
          numbers.try_emplace({spans[i].file, spans[i].group}, numbers.size())
              .first->second;
      plan.groups.resize(numbers.size());
      std::vector<RowSpan>& wanted = plan.groups[lane.group];
      wanted.insert(wanted.end(), lane.left.begin(), lane.left.end());
    }
    return plan;
  }

  bool Fits(const PhasePlan& plan) const {
    int64_t bytes = 0;
    for (const std::vector<RowSpan>& wanted : plan.groups)
      bytes += sizes_->BytesToRead(wanted);
    return bytes <= limits_.max;
  }

  // The rest of its round, or as many rows as fit, and at least one.
  void AddPhase() {
    const int64_t rest =
        RowsOfSpans(rounds_[unplanned_.round]) - unplanned_.rows;
    int64_t rows = rest;
    PhasePlan plan = PlanPhase(rows);
    if (!Fits(plan)) {
      rows = 1;
      for (int64_t too_many = rest; too_many - rows > 1;) {
        const int64_t middle = std::midpoint(rows, too_many);
        (Fits(PlanPhase(middle)) ? rows : too_many) = middle;
      }
      plan = PlanPhase(rows);
      WarnOfDecodingAgain(rest / rows);
    }
    Phase& phase = phases_.emplace_back(Phase{rows, std::move(plan.lanes)});
    for (std::vector<RowSpan>& wanted : plan.groups) {
      phase.groups.push_back(MakeRowGroupCache(*sizes_, std::move(wanted),
                                               *context_, budget_, copy_));
    }
    unplanned_.rows += rows;
    if (rows == rest) unplanned_ = {unplanned_.round + 1, 0};
  }

  void WarnOfDecodingAgain(int64_t times) const {
    constexpr int64_t kTolerableTimes = 16;
    if (times <= kTolerableTimes) return;
    context_->warnings().Add(
        "row groups",
        fmt::format("Row groups of {} are decoded about {} times each, since "
                    "the source may hold only {} bytes of them. For speed, "
                    "give the Loader more memory, or write smaller row groups.",
                    op_->DataName(), times, limits_.max));
  }

  std::optional<double> LargestExpansion() const {
    std::optional<double> largest;
    for (const auto& group : phases_.front().groups)
      largest = std::max(largest, group->expansion());
    return largest;
  }

  // A footer cannot tell what a column of repeated values takes once decoded.
  // If that is far more than was thought, the phases are planned again.
  void ReplanForDecodedSizes(double expansion) {
    has_decoded_ = true;
    if (expansion < 2 * sizes_->expansion()) return;
    EstimateSizes(expansion);
    const auto fits = [this](const Phase& phase) {
      int64_t bytes = 0;
      for (const auto& group : phase.groups)
        bytes += group->BytesNeeded(*sizes_);
      return bytes <= limits_.max;
    };
    if (std::all_of(phases_.begin(), phases_.end(), fits)) return;
    context_->Retire(
        std::make_shared<std::deque<Phase>>(std::exchange(phases_, {})));
    unplanned_ = {round_index_,
                  RowsOfSpans(rounds_[round_index_]) - round_->rows_left()};
  }

  // One for each core. Small row groups of URLs mostly wait for their first
  // byte, so there are more of those.
  size_t GroupsAhead() {
    constexpr int64_t kDownloadBytes = int64_t{64} << 20;
    const size_t cores = context_->threads();
    const RowSpan& span = rounds_[round_index_][0];
    if (!IsRemote(op_->file(span.file).name)) {
      if (!threads_) threads_ = RowGroupDecoders::Threads(*context_);
      return cores;
    }
    if (!url_threads_)
      url_threads_ = RowGroupDecoders::ThreadsForUrls(*context_);
    const int64_t bytes =
        sizes_->BytesOfRows(span, op_->file(span.file).row_groups[span.group]);
    return std::clamp<size_t>(kDownloadBytes / (bytes + 1), cores,
                              RowGroupDecoders::MaxDownloading(*context_));
  }

  // The phase's row groups and, as far as they fit, some that follow.
  void ReadAhead() {
    const size_t max_ahead = GroupsAhead();
    int64_t bytes = 0;
    size_t ahead = 0;
    for (size_t index = 0; ahead < max_ahead; ++index) {
      if (index == phases_.size()) {
        if (unplanned_.round == rounds_.size()) return;
        AddPhase();
      }
      Phase& phase = phases_[index];
      // A row group decodes on one core. For others to help, they must get well
      // into those that follow, unless many take turns.
      const size_t depth = phase.groups.size() * open_inputs_ < 4 ? 64 : 1;
      // One row group shows how large they are, before many are started.
      if (!has_decoded_ && !sizes_->IsFooterReliable(rounds_[round_index_][0]))
        return phase.groups[phase.lanes[round_->lane()].group]->ReadAhead(
            depth);
      for (const auto& group : phase.groups) {
        bytes += group->BytesNeeded(*sizes_);
        if (index > 0 && (bytes > limits_.usual || ++ahead > max_ahead)) return;
        group->ReadAhead(depth);
      }
    }
  }

  std::shared_ptr<Block> Pop(Lane& lane) {
    if (lane.left.empty()) return nullptr;
    RowSpan& next = lane.left.back();
    std::shared_ptr<Block> block =
        phases_.front().groups[lane.group]->Take(next.begin, next.rows());
    if (!block) return nullptr;
    next.begin += std::ssize(block->addresses);
    Counters& counters = context_->counters();
    counters.records_read +=
        std::ssize(block->addresses) - std::ssize(block->faults);
    if (next.begin == op_->RowsIn(next.file)) ++counters.files_completed;
    if (next.rows() == 0) lane.left.pop_back();
    return block;
  }

  // For a round of one span.
  std::shared_ptr<Block> NextFromOneLane() {
    std::shared_ptr<Block> block = Pop(phases_.front().lanes[0]);
    if (block) round_->Advance(std::ssize(block->addresses));
    return block;
  }

  // Takes turns until a lane needs another block.
  std::shared_ptr<Block> NextInterleaved() {
    constexpr size_t kMaxRows = 2048;
    // A block costs something for each column, which many rows must share.
    const size_t max_bytes =
        std::max(size_t{512} << 10, op_->fields().size() << 10);
    std::vector<Lane>& lanes = phases_.front().lanes;
    std::vector<size_t> first_rows;
    size_t max_rows = kMaxRows;
    for (Lane& lane : lanes) {
      if (!lane.block) lane.block = Pop(lane);
      first_rows.push_back(lane.row);
      if (!lane.block) continue;
      max_rows = std::min(
          max_rows, max_bytes * lane.block->rows() / lane.block->bytes() + 1);
    }
    if (!lanes[round_->lane()].block) return nullptr;
    BlockBuilder builder(op_->schema(), max_rows);
    while (builder.rows() < max_rows && !round_->done()) {
      Lane& lane = lanes[round_->lane()];
      if (!lane.block || lane.row == lane.block->rows()) break;
      const size_t count =
          std::min<size_t>(round_->rows_due(), lane.block->rows() - lane.row);
      builder.Append(*lane.block, lane.row, lane.row + count);
      lane.row += count;
      round_->Advance(static_cast<int64_t>(count));
    }
    for (size_t i = 0; i < lanes.size(); ++i) {
      if (lanes[i].block)
        builder.Keep(*lanes[i].block, lanes[i].row - first_rows[i]);
    }
    auto block = std::make_shared<Block>(builder.Finish());
    for (Lane& lane : lanes) {
      if (!lane.block || lane.row < lane.block->rows()) continue;
      lane.block = nullptr;
      lane.row = 0;
    }
    return block;
  }

  const ArrowOp* op_;
  Context* context_;
  Budget budget_;  // For blocks that are read ahead.
  uint32_t copy_;
  int64_t open_inputs_;
  int64_t delivered_;
  std::vector<std::vector<RowSpan>> rounds_;
  size_t round_index_ = 0;
  std::optional<RowGroupRound> round_;

  std::optional<RowGroupSizes> sizes_;
  RowGroupSizes::MemoryLimits limits_{};
  bool has_decoded_ = false;
  std::shared_ptr<Executor> threads_;  // Kept from one phase to the next.
  std::shared_ptr<Executor> url_threads_;
  std::deque<Phase> phases_;  // This one, and some that are read ahead.
  Place unplanned_;           // After those.
};

}  // namespace

std::unique_ptr<Stage> ArrowOp::Open(const OpenArgs& args) const {
  return std::make_unique<ArrowStage>(*this, args);
}

}  // namespace pipeline::internal
