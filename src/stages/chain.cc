// Concatenate and Repeat: inputs that are opened one after another.

#include <utility>

#include "src/core/fail.h"
#include "src/core/forever.h"
#include "src/stages/common_fields.h"

namespace pipeline {
namespace internal {
namespace {

class ChainOp : public Op {
 public:
  // Goes through the inputs in turn, `links` openings in all.
  ChainOp(OpInfo info, std::vector<OpPtr> inputs, int64_t links)
      : Op(std::move(info), std::move(inputs)),
        links_(links),
        fields_(this->inputs()) {
    if (links < 0)
      FailArgument("The count is {}, but must be at least 0.", links);
    for (const OpPtr& input : this->inputs()) {
      if (input != this->inputs().back() && input->Length() == kEndless) {
        FailArgument("{} never ends, so nothing can follow it.",
                     input->info().name);
      }
    }
    SetSchema(InputsKnown() ? fields_.schema() : nullptr);
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::string Arguments() const override {
    return links_ == kEndless ? "" : std::to_string(links_);
  }

  bool CountsRows() const override { return false; }
  bool Divides() const override { return InputsDivide(); }
  std::optional<StageState> Merge(
      const std::vector<StageState>& states) const override {
    return inputs().size() == 1 ? MergeAlike(states) : std::nullopt;
  }

  std::optional<int64_t> Length() const override { return LengthOf({}); }
  std::optional<int64_t> LengthOf(Share share) const override {
    if (links_ == kEndless) return input().Length() == 0 ? 0 : kEndless;
    __int128_t total = 0;
    for (const OpPtr& input : inputs()) {
      const std::optional<int64_t> rows =
          share.world == 1 ? input->Length() : input->LengthOf(share);
      if (!rows) return std::nullopt;
      total += __int128_t{*rows} * (links_ / std::ssize(inputs()));
    }
    return static_cast<int64_t>(std::min<__int128_t>(total, kEndless));
  }

  bool OnlyForwards() const override { return inputs().size() == 1; }

  int64_t links() const { return links_; }
  const CommonFields& fields() const { return fields_; }

 private:
  int64_t links_;
  CommonFields fields_;
};

class ChainStage : public Stage {
 public:
  ChainStage(const ChainOp& op, const OpenArgs& args)
      : op_(&op),
        args_(args.ForInput(start_, args.mix_key)),
        fields_(op.fields()),
        gave_(!args.state.empty()) {
    if (gave_) link_ = args.state.Number("link", op.links() - 1);
    if (!done()) OpenLink(args.state.Input());
    args_.rereading = false;
  }

  BlockPtr Next() override {
    if (done()) return nullptr;
    if (const BlockPtr rows = input_->Next()) {
      gave_ = true;
      auto block = std::make_shared<Block>(fields_.Conform(*rows));
      block->cursor = CountingCursor(rows->cursor, "link", link_, 0);
      return block;
    }
    if (!input_->done()) return nullptr;
    empty_links_ = std::exchange(gave_, false) ? 0 : empty_links_ + 1;
    if (empty_links_ == kMostEmptyPasses && op_->links() == Op::kEndless) {
      Fail(Code::kFailedPrecondition,
           "No record comes from {}{}, so repeating for ever would never give "
           "one.",
           op_->DataName(),
           args_.share.world > 1 || op_->ShardedAs()
               ? " to this rank, as happens if it has fewer records than there "
                 "are ranks"
               : "");
    }
    if (++link_ < op_->links()) OpenLink(start_);
    args_.context
        .Wake();  // To be asked again, once the driver has seen to others.
    return nullptr;
  }

  bool done() const override { return link_ == op_->links(); }

 private:
  void OpenLink(const StageState& state) {
    if (op_->links() == Op::kEndless) args_.repetition = link_;
    input_.emplace(*op_->inputs()[link_ % op_->inputs().size()],
                   args_.ForBranch(state, link_));
  }

  const ChainOp* op_;
  const StageState start_;
  OpenArgs args_;
  CommonFields fields_;
  bool gave_;                // Any row, from this link.
  int64_t empty_links_ = 0;  // In a row.
  int64_t link_ = 0;
  std::optional<Input> input_;
};

std::unique_ptr<Stage> ChainOp::Open(const OpenArgs& args) const {
  return std::make_unique<ChainStage>(*this, args);
}

}  // namespace
}  // namespace internal

Dataset Dataset::Repeat(std::optional<int64_t> n, const Location& at) const {
  return internal::MakeDataset<internal::ChainOp>(
      "Repeat", at, std::vector{op_}, n.value_or(internal::Op::kEndless));
}

Dataset Concatenate(const std::vector<Dataset>& datasets, const Location& at) {
  return internal::MakeDataset<internal::ChainOp>(
      "Concatenate", at, internal::OpsOf(datasets), std::ssize(datasets));
}

}  // namespace pipeline
