#include <algorithm>
#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/base/forever.h"
#include "src/engine/reorder/deferred_ops.h"
#include "src/engine/resume/held_rows.h"
#include "src/engine/resume/old_rules.h"
#include "src/engine/resume/streams.h"
#include "src/stages/order/chain.h"

namespace pipeline {
namespace internal {
namespace {

// Each stream under kSharesKey ends before the link under this key of its
// position.
constexpr const char* kUntilKey = "until";

class RepeatOp : public CycleOp {
 public:
  RepeatOp(OpInfo info, OpPtr input, int64_t count, bool for_mix)
      : CycleOp(std::move(info), std::move(input)),
        count_(count),
        for_mix_(for_mix),
        fields_(inputs()) {
    CheckNotNegative("The count", count);
    OpTraits& traits = ChangeTraits();
    traits.rows = RowMapping::kForwards;
    traits.order.keeps_addresses_distinct = false;
    traits.sharding.supported = InputsSupportSharding();
    traits.resume.counts_rows = false;
    // A continuous input makes the repetitions itself, and so is the cycle.
    const bool continuous = traits.passes.continuous;
    const CycleOp* cycle = continuous ? traits.passes.cycle_if_endless : this;
    traits.passes = {
        .continuous = continuous && !endless(),
        .cycle = endless() ? cycle : nullptr,
        .cycle_if_endless = endless() || continuous ? cycle : nullptr,
        .repeats = true};
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::string Arguments() const override {
    return endless() ? "" : std::to_string(count_);
  }

  std::optional<StageState> Merge(
      const std::vector<StageState>& states) const override {
    return states[0].Has(kSharesKey) ? std::nullopt : MergeAlike(states);
  }

  std::optional<int64_t> LengthFor(ShardSpec rank) const override {
    const std::optional<int64_t> rows = input().LengthFor(rank);
    if (endless()) return rows == 0 ? 0 : kEndless;
    return Times(rows);
  }
  std::optional<int64_t> EstimateLength() const override {
    return endless() ? Length() : Times(input().EstimateLength());
  }

  Frontier FrontierAt(const StageState& position) const override {
    const StageState* own = position.Find(ChainStage::kLinkKey);
    Frontier frontier = {0};
    if (own != nullptr) {
      const bool begun = !own->Has(kSharesKey) && !own->Input().has_nothing();
      frontier[0] = own->Number(ChainStage::kLinkKey) + (begun ? 1 : 0);
    }
    AdvanceByHeldRows(*this, position, own, frontier);
    return frontier;
  }

  StageState TakeOver(const std::vector<OldStream>& streams,
                      const Frontier& frontier) const override {
    std::vector<OldStream> left;
    for (OldStream stream : streams) {
      StageState own = stream.position.Save();
      const int64_t link =
          own.has_nothing() ? 0 : own.Number(ChainStage::kLinkKey);
      if (own.Has(kSharesKey)) {
        for (OldStream& part : DecodeStreams(kSharesKey, own, 0))
          AddSlice(std::move(part), stream, left);
      }
      if (own.has_nothing() || own.Has(kSharesKey)) own = StartOfLink(link);
      const int64_t until = std::exchange(stream.frontier, {})[0];
      if (link >= until) continue;
      own.values[kUntilKey] = {until};
      stream.position = Position::Of(std::move(own));
      left.push_back(std::move(stream));
    }
    if (left.empty()) return StartOfLink(frontier[0]);
    StageState state = EncodeStreams(kSharesKey, left);
    state.values[ChainStage::kLinkKey] = frontier;
    return state;
  }

  static StageState StartOfLink(int64_t link) {
    return {{{ChainStage::kLinkKey, {link}}}, {StageState()}};
  }

  bool endless() const { return count_ == kEndless; }
  int64_t count() const { return count_; }
  bool for_mix() const { return for_mix_; }
  const CommonFields& fields() const { return fields_; }

 private:
  std::optional<int64_t> Times(std::optional<int64_t> rows) const {
    if (!rows) return std::nullopt;
    return static_cast<int64_t>(
        std::min<__int128_t>(__int128_t{*rows} * count_, kEndless));
  }

  int64_t count_;
  bool for_mix_;
  CommonFields fields_;
};

class RepeatStage : public ChainStage {
 public:
  RepeatStage(const RepeatOp& op, int64_t links, const StageState& state,
              const OpenArgs& args)
      : ChainStage(op, op.fields(), links, state, args),
        op_(&op),
        passes_(args.order.passes),
        shard_(args.ShardGivenBy(op)) {
    Start(state);
  }

 private:
  const Op& Prepare(int64_t link, OpenArgs& args) override {
    // A continuous mix gives all remaining passes in one opening. The exception
    // is inside a finite mix, which must see where each pass of its inputs
    // ends.
    continuous_ = op_->input().traits().passes.continuous &&
                  args.resume.version1 == 0 && !HasVersion1(args.state) &&
                  (!op_->for_mix() || passes_ == Op::kEndless);
    if (continuous_) {
      args.order.passes = static_cast<int64_t>(std::min<__int128_t>(
          op_->endless() ? Op::kEndless
                         : __int128_t{op_->count() - link} * passes_,
          Op::kEndless));
    }
    if (!op_->for_mix()) {
      if (op_->endless()) args.order.repetition = link;
    } else if (shard_.world > 1) {
      args.order.repetition = 0;
      args.SetShardGivenBy(*op_,
                           {(shard_.rank + link) % shard_.world, shard_.world});
    }
    return op_->input();
  }

  int64_t Follow(int64_t link, int64_t empty) override {
    if (continuous_) return Op::kEndless;
    if (!op_->endless() ||
        empty < kMaxEmptyPasses + (op_->for_mix() ? shard_.world : 0))
      return link + 1;
    if (op_->for_mix()) {
      Fail(Code::kFailedPrecondition,
           "No record comes from {}, so the mix cannot keep its weights. Give "
           "that input no weight, or the mix until='all'.",
           op_->DataName());
    }
    Fail(Code::kFailedPrecondition,
         "No record comes from {}{}, so repeating for ever would never give "
         "one.",
         op_->DataName(),
         shard_.world > 1 ? " to this rank, as happens if it has fewer records "
                            "than there are ranks"
                          : "");
  }

  const RepeatOp* op_;
  int64_t passes_;
  ShardSpec shard_;
  bool continuous_ = false;
};

// Gives the rows of `first`, with one more value in their positions, and then
// those of the stage that `second` opens, if there is one.
class AnnotatingStage : public Stage {
 public:
  AnnotatingStage(std::unique_ptr<Stage> first, const char* key, int64_t value,
                  std::function<std::unique_ptr<Stage>()> second = nullptr)
      : first_(std::move(first)),
        key_(key),
        value_(value),
        open_second_(std::move(second)) {}

  BlockPtr Next() override {
    if (first_->done() && open_second_)
      second_ = std::exchange(open_second_, nullptr)();
    if (second_) return second_->Next();
    return WithStateValue(first_->Next(), key_, {value_});
  }

  bool done() const override {
    return second_ ? second_->done() : first_->done() && !open_second_;
  }

 private:
  std::unique_ptr<Stage> first_;
  const char* key_;
  int64_t value_;
  std::function<std::unique_ptr<Stage>()> open_second_;
  std::unique_ptr<Stage> second_;
};

std::unique_ptr<Stage> RepeatOp::Open(const OpenArgs& args) const {
  if (cycle(false) != this)
    return std::make_unique<RepeatStage>(*this, count_, args.state, args);
  const StageState& state = args.state.Own();
  if (args.resume.drain) return OpenDrained(args);
  if (state.Has(kUntilKey)) {
    const int64_t until = state.Number(kUntilKey);
    return std::make_unique<AnnotatingStage>(
        std::make_unique<RepeatStage>(*this, until, state, args), kUntilKey,
        until);
  }
  if (!state.Has(kSharesKey))
    return std::make_unique<RepeatStage>(*this, count_, state, args);
  const int64_t link = state.Number(ChainStage::kLinkKey);
  return std::make_unique<AnnotatingStage>(
      OpenStreams(kSharesKey, *this, DecodeStreams(kSharesKey, state, 0), args),
      ChainStage::kLinkKey, link, [this, link, later = args.ForLater()] {
        const StageState start = StartOfLink(link);
        return std::make_unique<RepeatStage>(*this, count_, start,
                                             later.WithState(start));
      });
}

const Factory kRepeatFactory("repeat", [](CallReader& call) {
  return call.input().Repeat(call.Get<std::optional<int64_t>>("n"), call.at());
});

}  // namespace

OpPtr RepeatForMix(const OpInfo& mix, OpPtr input) {
  return std::make_shared<const RepeatOp>(mix, std::move(input), Op::kEndless,
                                          true);
}

}  // namespace internal

Dataset Dataset::Repeat(std::optional<int64_t> n, const Location& at) const {
  return internal::MakeBeforeReads<internal::RepeatOp>(
      "Repeat", at, op_, internal::Drops::kNothing,
      n.value_or(internal::Op::kEndless), false);
}

}  // namespace pipeline
