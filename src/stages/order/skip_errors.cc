#include <algorithm>
#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/engine/reorder/deferred_ops.h"
#include "src/engine/row_feed.h"

namespace pipeline {
namespace internal {
namespace {

Error ErrorOf(const Fault& damage) {
  try {
    std::rethrow_exception(damage.error);
  } catch (const Error& error) {
    return error;
  }
}

OpenArgs SkippingErrors(OpenArgs args) {
  args.downstream.skips_errors = true;
  return args;
}

class SkipErrorsStage : public Stage {
 public:
  SkipErrorsStage(const Op& op, int64_t limit, const OpenArgs& args)
      : op_(&op),
        context_(&args.context),
        limit_(limit),
        skipped_(args.state.Count("skipped")),
        counts_passes_(args.order.passes > 1 && op.traits().passes.continuous),
        pass_(args.state.Has("pass") ? args.state.Number("pass") : 0),
        dry_run_(args.downstream.dry_run),
        input_(op.input(), SkippingErrors(args.WithState(args.state.Input()))) {
  }

  BlockPtr Next() override {
    if (done() || !input_.Ready()) return nullptr;
    const size_t good = input_.good();
    if (good == 0 && !input_.fault().is_end_marker()) return MeetFault();
    const std::shared_ptr<Block> block = input_.Take(std::max<size_t>(good, 1));
    block->cursor = MakeCursor(
        [cursor = CountingCursor(block->cursor, "skipped", skipped_, 0),
         noted = noted_, pass = pass_](size_t row) {
          StageState state = cursor->SaveAfter(row);
          if (pass > 0) state.values["pass"] = {pass};
          state.skips_passed = noted;
          return state;
        });
    return block;
  }

  bool done() const override { return failed_ || input_.done(); }

 private:
  BlockPtr MeetFault() {
    Fault fault = input_.fault();
    auto block = std::make_shared<Block>(NoFields());
    if (counts_passes_) NoticePass();
    if (fault.damage && skipped_ < limit_) {
      if (!dry_run_)
        noted_ = context_->NoteSkipped({ErrorOf(fault), fault.end_offset});
      ++skipped_;
    } else {
      if (fault.damage)
        fault = {.error = std::make_exception_ptr(OverLimit(ErrorOf(fault)))};
      block->AppendTombstone(input_.block()->addresses[input_.row()],
                             std::move(fault));
      failed_ = true;
    }
    input_.Advance(1);
    return block;
  }

  // A continuous mix gives many passes as one, but the limit applies to each.
  // The first tally is that mix's.
  void NoticePass() {
    const std::vector<MixTally> tallies =
        input_.block()->After(input_.row()).Save().Tallies();
    if (tallies.empty() || tallies[0].passes == pass_) return;
    pass_ = tallies[0].passes;
    skipped_ = 0;
  }

  Error OverLimit(const Error& cause) const {
    const std::string message =
        fmt::format("{} That is one more than the {} that may be skipped.",
                    cause.marked_message(), limit_);
    return op_->info().Annotate(
        cause.place() != nullptr ? Error(cause.code(), message, *cause.place())
                                 : Error(cause.code(), message));
  }

  const Op* op_;
  Context* context_;
  int64_t limit_;
  int64_t skipped_;
  bool counts_passes_;
  int64_t pass_;
  bool dry_run_;
  size_t noted_ = 0;
  bool failed_ = false;
  RowFeed input_;
};

class SkipErrorsOp : public RowOp, public MovableOp {
 public:
  SkipErrorsOp(OpInfo info, OpPtr input, int64_t limit)
      : RowOp(std::move(info), std::move(input), RowMapping::kSubset),
        limit_(limit) {
    CheckNotNegative("The limit", limit);
    if (const Op* op = FindInLineage(&OpTraits::collates)) {
      FailArgument(
          "Errors must be skipped before {}, while each record is a row of "
          "its own.",
          op->info().label());
    }
    ChangeTraits().resume = {};
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override {
    return std::make_unique<SkipErrorsStage>(*this, limit_, args);
  }

  // Each rank has its own limit, so all continue with the highest count.
  std::optional<StageState> Merge(
      const std::vector<StageState>& states) const override {
    int64_t max = 0;
    for (const StageState& state : states) {
      if (state.empty()) return std::nullopt;
      max = std::max(max, state.Number("skipped"));
    }
    std::vector<StageState> alike = states;
    for (StageState& state : alike) state.values["skipped"] = {max};
    return MergeAlike(alike);
  }

  // The limit is left out, so that a run that reached it can resume with a
  // higher one.
  std::string Arguments() const override { return ""; }

  std::optional<Mobility> mobility() const override {
    return Mobility{.drops = Drops::kDamage};
  }
  OpPtr CopyOnto(OpInfo info, OpPtr input) const override {
    return std::make_shared<const SkipErrorsOp>(std::move(info),
                                                std::move(input), limit_);
  }
  std::optional<std::string> NameInInput(
      const std::string& field) const override {
    return field;
  }

 private:
  int64_t limit_;
};

const Factory kSkipErrorsFactory("skip_errors", [](CallReader& call) {
  return call.input().SkipErrors(call.Get<int64_t>("limit"), call.at());
});

}  // namespace
}  // namespace internal

Dataset Dataset::SkipErrors(int64_t limit, const Location& at) const {
  return internal::MakeDataset<internal::SkipErrorsOp>("SkipErrors", at, op_,
                                                       limit);
}

}  // namespace pipeline
