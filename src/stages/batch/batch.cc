// Batches consecutive rows. The driver chooses the rows of a batch, and a task
// fills it. That task also runs the transforms just upstream, so that their
// output is padded straight from the cache.

#include <algorithm>
#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/collate/runs.h"
#include "src/engine/reorder/late_reads.h"
#include "src/engine/resume/streams.h"
#include "src/engine/task_stage.h"
#include "src/engine/transform_op.h"
#include "src/stages/batch/batch_layout.h"

namespace pipeline {
namespace internal {
namespace {

Position AfterRow(const Runs& runs, size_t row) {
  const Run* run = runs.data();
  for (; row >= run->size(); ++run) row -= run->size();
  return run->block->After(run->begin + row);
}

bool FollowsCostly(const Op& op) {
  const std::vector<const Op*> ops = op.Lineage();
  return std::any_of(ops.begin(), ops.end(), [](const Op* upstream) {
    const TransformOp* transform = TransformOp::IfFusable(*upstream);
    return transform != nullptr && transform->IsCostly();
  });
}

class BatchOp : public Op {
 public:
  BatchOp(OpInfo info, OpPtr input, int64_t size, const BatchOptions& options)
      : Op(std::move(info), std::move(input)),
        chain_(this->input(), TransformChain::Reach::kCheap),
        draining_(WithStreams(OpPtr(inputs()[0], &chain_.input()))),
        late_source_(LateSource::Behind(chain_.input())),
        arguments_(fmt::format("size={}{}",
                               CheckPositive("A batch's size", size),
                               BatchLayout::Describe(options))),
        layouts_(BatchLayout::For(this->input(), {options, size})),
        size_(size),
        drop_remainder_(options.drop_remainder) {
    ChangeTraits().rows = RowMapping::kBatches;
    ChangeTraits().resume = {.stateless = true, .resizable = true};
    if (layouts_.known() != nullptr) SetSchema(layouts_.known()->schema());
    BatchLayout::UpdateRoles(this->input(), options, ChangeRoles());
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::string Arguments() const override { return arguments_; }
  Upgrade SinceVersion1() const override { return {.options = {"pad"}}; }

  std::optional<int64_t> LengthFor(ShardSpec rank) const override {
    const std::optional<int64_t> rows = input().LengthFor(rank);
    if (!rows || *rows == kEndless) return rows;
    return *rows / size_ + (*rows % size_ != 0 && !drop_remainder_ ? 1 : 0);
  }

  std::optional<int64_t> EstimateLength() const override {
    const std::optional<int64_t> rows = input().EstimateLength();
    return !rows || *rows == kEndless ? rows
                                      : std::optional<int64_t>(*rows / size_);
  }

  size_t size() const { return size_; }
  // What feeds the chain. After a change of ranks, that is first the rows that
  // the old ranks still held.
  const Op& FeederAt(const StageState& state) const {
    return state.Has(kFrontierKey) ? *draining_ : chain_.input();
  }

  // A shuffle downstream reorders batches, and must not change what is in them.
  OpenArgs ForFeeder(const OpenArgs& args) const {
    OpenArgs own = chain_.ForInput(args.WithoutShuffle(args.state));
    own.downstream.reads_late = late_source_;
    return own;
  }

  // The batch of the rows before the first fault, and then that fault.
  Block Fill(const Runs& runs, Context& context, int64_t epoch) const {
    Block rows = Collect(runs, runs[0].block->schema);
    if (late_source_ != nullptr) late_source_->ReadLate(rows, context);
    chain_.ApplyLazily(rows, context, epoch);
    if (rows.good_rows() == 0) {
      rows.FailEveryRow(rows.faults[0].error);
      return rows;
    }
    const std::shared_ptr<const BatchLayout> layout = layouts_.For(rows.schema);
    layout->MarkMisfit(rows, {size_}, info());
    const size_t count = rows.good_rows();
    Block batch(layout->schema());
    const bool gives_short =
        !drop_remainder_ &&
        (rows.faults.empty() || !IsInterruptedBy(rows.faults[0]));
    if (count == size_ || (count > 0 && gives_short)) {
      batch =
          layout->Fill(rows, count, {size_}, FillContextFor(*this, context));
      batch.cursor = CursorAt(AfterRow(runs, count - 1));
      context.undelivered().Join(rows.addresses[0],
                                 {rows.addresses.data(), count});
    } else if (rows.faults.empty()) {
      context.counters().records_dropped += static_cast<int64_t>(count);
    }
    if (!rows.faults.empty()) {
      batch.AppendTombstone(rows.addresses[count], rows.faults[0]);
    }
    return batch;
  }

 private:
  TransformChain chain_;
  OpPtr draining_;
  const LateSource* late_source_;
  std::string arguments_;
  PerSchema<BatchLayout> layouts_;
  size_t size_;
  bool drop_remainder_;
};

class BatchStage : public TaskStage {
 public:
  BatchStage(const BatchOp& op, const OpenArgs& args)
      : TaskStage(args),
        op_(&op),
        input_(op.FeederAt(args.state), op.ForFeeder(args)),
        eager_(FollowsCostly(op)) {}

 private:
  // Adds rows to the next batch, until it is full or the input has none ready.
  void TakeRows() {
    while (rows_ < op_->size()) {
      if (!rest_) {
        BlockPtr block = input_ended() ? nullptr : input_.Next();
        if (!block) break;
        faulted_ = !block->faults.empty();
        rest_ = Run::Of(std::move(block));
      }
      rows_ += runs_.emplace_back(rest_->TakeFront(op_->size() - rows_)).size();
      if (rest_->size() == 0) rest_.reset();
    }
  }

  // While a batch that takes up the budget is filled, the next one is decoded.
  void Gather() override {
    if (eager_) TakeRows();
  }

  std::function<Block()> PlanTask() override {
    TakeRows();
    if (rows_ < (input_ended() ? 1 : op_->size())) return nullptr;
    rows_ = 0;
    return [this, runs = std::exchange(runs_, {})] {
      return op_->Fill(runs, context(), epoch());
    };
  }

  bool input_ended() const { return faulted_ || input_.done(); }
  bool exhausted() const override {
    return input_ended() && rows_ == 0 && !rest_;
  }

  const BatchOp* op_;
  Input input_;
  bool eager_;
  Runs runs_;  // These two are the next batch so far.
  size_t rows_ = 0;
  std::optional<Run> rest_;  // What is left of the latest block.
  bool faulted_ = false;
};

std::unique_ptr<Stage> BatchOp::Open(const OpenArgs& args) const {
  if (args.downstream.padding_only != nullptr) {
    return OpenPaddingBatch(
        *this, layouts_,
        [this](int64_t /*length*/) { return BatchFrame{size_}; }, args);
  }
  return std::make_unique<BatchStage>(*this, args);
}

const Factory kBatchFactory("batch", [](CallReader& call) {
  return call.input().Batch(call.Get<int64_t>("size"), ReadBatchOptions(call),
                            call.at());
});

}  // namespace
}  // namespace internal

Dataset Dataset::Batch(int64_t size, const BatchOptions& options,
                       const Location& at) const {
  return internal::MakeDataset<internal::BatchOp>("Batch", at, op_, size,
                                                  options);
}

}  // namespace pipeline
