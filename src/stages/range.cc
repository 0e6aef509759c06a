// Take and Skip: the rows of a range of indices.

#include <algorithm>
#include <utility>

#include "src/core/fail.h"
#include "src/runtime/row_feed.h"

namespace pipeline {
namespace internal {
namespace {

class RangeStage : public Stage {
 public:
  RangeStage(const Op& input, int64_t begin, int64_t end, const OpenArgs& args)
      : begin_(begin),
        end_(end),
        tolerant_(args.tolerant),
        passed_(args.state.empty()
                    ? 0
                    : args.state.Number("rows", std::min(end, INT64_MAX / 2))),
        input_(input, args.ForInput(args.state.Input())) {}

  BlockPtr Next() override {
    if (passed_ == end_ || !input_.Ready()) return nullptr;
    const bool skipping = passed_ < begin_;
    const size_t count = std::min<size_t>(std::max<size_t>(input_.good(), 1),
                                          (skipping ? begin_ : end_) - passed_);
    const bool fatal =
        input_.good() == 0 &&
        !(tolerant_ && input_.block()->NextFault(input_.row())->damage);
    auto block = std::make_shared<Block>(NoFields());
    if (!skipping || fatal) {
      *block = Slice(*input_.block(), input_.row(), input_.row() + count);
      block->cursor = CountingCursor(block->cursor, "rows", passed_ + 1, 1);
    }
    input_.Advance(count);
    passed_ += static_cast<int64_t>(count);
    return block;
  }

  bool done() const override { return passed_ == end_ || input_.done(); }

 private:
  int64_t begin_;
  int64_t end_;
  bool tolerant_;
  int64_t passed_;
  RowFeed input_;
};

class RangeOp : public Op {
 public:
  RangeOp(OpInfo info, OpPtr input, int64_t count, bool skip)
      : Op(std::move(info), std::move(input)),
        begin_(skip ? count : 0),
        end_(skip ? kEndless : count),
        count_(count) {
    if (count < 0)
      FailArgument("The count is {}, but must be at least 0.", count);
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override {
    if (args.blank != nullptr) return OpenInputAsOwn(args);
    return std::make_unique<RangeStage>(input(), begin_, end_, args);
  }

  std::string Arguments() const override { return std::to_string(count_); }
  bool OnlyForwards() const override { return true; }

  std::optional<int64_t> Length() const override {
    const std::optional<int64_t> rows = end_ == 0 ? 0 : input().Length();
    if (!rows || std::min(*rows, end_) == kEndless) return rows;
    return std::max<int64_t>(std::min(*rows, end_) - begin_, 0);
  }

 private:
  int64_t begin_;
  int64_t end_;
  int64_t count_;
};

}  // namespace
}  // namespace internal

Dataset Dataset::Take(int64_t n, const Location& at) const {
  return internal::MakeDataset<internal::RangeOp>("Take", at, op_, n, false);
}

Dataset Dataset::Skip(int64_t n, const Location& at) const {
  return internal::MakeDataset<internal::RangeOp>("Skip", at, op_, n, true);
}

}  // namespace pipeline
