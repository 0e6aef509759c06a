// The stages that run transforms, with a task for each block of their input.

#include <algorithm>
#include <utility>

#include "src/base/fail.h"
#include "src/engine/resume/held_rows.h"
#include "src/engine/row_feed.h"
#include "src/engine/task_stage.h"
#include "src/engine/transform_op.h"

namespace pipeline::internal {
namespace {

// Runs a chain of fusable transforms, and then whatever a subclass adds.
class FusedStage : public TaskStage {
 public:
  using Finish = std::function<void(Block&)>;

  FusedStage(TransformChain chain, bool costly, const OpenArgs& args,
             const OpenArgs& input_args, Finish finish = {})
      : TaskStage(args),
        chain_(std::move(chain)),
        input_(chain_.input(), chain_.ForInput(input_args)),
        costly_(costly || chain_.IsCostly()),
        finish_(std::move(finish)) {
    if (costly_) ReserveRoom();
  }

 private:
  // For the driver: the end of the task for the rows that `input` is at.
  virtual Finish PlanFinish(const RowFeed& /*input*/) {
    return finish_ ? Finish(std::cref(finish_)) : nullptr;
  }

  std::function<Block()> PlanTask() final {
    if (!input_.Ready()) return nullptr;
    BlockPtr rows = input_.block();
    const size_t begin = input_.row();
    const size_t count =
        std::min(input_.left(), costly_ ? RowsPerTask(*rows) : SIZE_MAX);
    Finish finish = PlanFinish(input_);
    input_.Advance(count);
    return [this, rows = std::move(rows), begin, count,
            finish = std::move(finish)] {
      Block block = Slice(*rows, begin, begin + count);
      const size_t input_bytes = block.bytes();
      chain_.Apply(block, context(), epoch());
      // A caption that is a view of its sample would pin the image too.
      if (block.bytes() < input_bytes / 4) Compact(block, context().pool());
      if (finish) finish(block);
      return block;
    };
  }

  bool exhausted() const final { return input_.done(); }

  TransformChain chain_;
  RowFeed input_;
  bool costly_;
  Finish finish_;
};

// For a transform that infers. The driver looks for the first good record, so
// that it is the same whatever the threads do. Nothing is fused before it.
class InferringStage final : public FusedStage {
 public:
  InferringStage(const TransformOp& op, const OpenArgs& args)
      : FusedStage(TransformChain(op.input(), TransformChain::Reach::kNone),
                   /*costly=*/true, args, ArgsForInput(op, args)),
        op_(&op) {}

 private:
  static OpenArgs ArgsForInput(const TransformOp& op, OpenArgs args) {
    op.Ask(args);
    return args;
  }

  Finish PlanFinish(const RowFeed& input) override {
    if (!inferred_ && !input.block()->columns.empty())
      inferred_ = op_->Infer(*input.block());
    return [this, inferred = inferred_](Block& block) {
      op_->ApplyInferred(block, context(), epoch(), inferred.get());
    };
  }

  const TransformOp* op_;
  std::shared_ptr<const Transform> inferred_;
};

// For a transform that repeats rows. A state may lie among one row's copies.
// That row is then read again, and the copies already given are left out.
class RepeatingStage final : public FusedStage {
 public:
  RepeatingStage(const TransformOp& op, size_t given, const OpenArgs& args)
      : FusedStage(TransformChain(op.input(), args), op.IsCostly(), args,
                   args.ForRereading(given > 0 ? 1 : 0, args.order.shuffle)),
        op_(&op),
        cycle_(CycleBehind(op.input(), args)),
        given_(given) {}

 private:
  // The same positions, with the trip of the row that is partly given.
  std::shared_ptr<const Cursor> NotingHeldRow(
      std::shared_ptr<const Cursor> copies) const {
    return MakeCursor([cycle = cycle_, copies = std::move(copies)](size_t row) {
      StageState state = copies->SaveAfter(row);
      StageState last = state;  // A row's copies are all in one block.
      while (last.Number("given") > 0) last = copies->SaveAfter(++row);
      NoteHeldRows(*cycle, last.Input(), state);
      return state;
    });
  }

  Finish PlanFinish(const RowFeed& input) override {
    return [this, start = input.position(),
            given = std::exchange(given_, 0)](Block& block) {
      TransformContext lent(*op_, context(), epoch(), start);
      op_->Apply(block, lent, nullptr);
      // If all rows failed at once, they still need this stage's positions.
      if (!lent.first_count())
        lent.RepeatRows(block, std::vector<uint32_t>(block.rows(), 1));
      MaterializeColumns(block, lent.pool());
      if (cycle_ != nullptr) block.cursor = NotingHeldRow(block.cursor);
      if (given == 0) return;
      if (given < lent.first_count()) {
        block = Slice(block, given, block.rows());
      } else if (block.FaultAt(0) == nullptr) {
        Fail(Code::kFailedPrecondition,
             "A record gave fewer results than when the state was saved.");
      }
    };
  }

  const TransformOp* op_;
  const CycleOp* cycle_;
  size_t given_;
};

}  // namespace

std::unique_ptr<Stage> OpenFused(const Op& last, const OpenArgs& args,
                                 std::function<void(Block&)> finish) {
  return std::make_unique<FusedStage>(TransformChain(last, args), false, args,
                                      args, std::move(finish));
}

std::unique_ptr<Stage> TransformOp::Open(const OpenArgs& args) const {
  if (IfFusable(*this) != nullptr) return OpenFused(*this, args, nullptr);
  if (Infers()) return std::make_unique<InferringStage>(*this, args);
  if (traits().rows == RowMapping::kOneToMany) {
    const size_t given = args.state.empty() ? 0 : args.state.Number("given");
    return std::make_unique<RepeatingStage>(*this, given, args);
  }
  const auto filter = [this, pass = &args.context,
                       epoch = args.order.epoch](Block& block) {
    Apply(block, *pass, epoch);
    MaterializeColumns(block, pass->pool());
  };
  return std::make_unique<FusedStage>(TransformChain(input(), args), IsCostly(),
                                      args, args, filter);
}

}  // namespace pipeline::internal
