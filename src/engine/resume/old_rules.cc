#include "src/engine/resume/old_rules.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "src/engine/row_feed.h"

namespace pipeline::internal {
namespace {

// Holds two numbers: how many rows still come by the old rules, and the mark.
constexpr const char* kRereadKey = "reread";
constexpr int64_t kVersion1Bits = kVersion1 | kHadShard;

int64_t RulesOf(const StageState& state) {
  return state.Has(kRulesKey)
             ? state.Number(kRulesKey, kVersion1Bits | kBeforeDrain)
             : 0;
}

StageState Rereading(StageState input, int64_t rows, int64_t bits) {
  if (rows == 0 || rows == Op::kEndless) return input;
  return {{{kRereadKey, {rows, bits}}}, {std::move(input)}};
}

// Gives some rows by the old rules. Then it reopens the op at that position, to
// discard whatever was read ahead by those rules.
class ResumedStage : public Stage {
 public:
  ResumedStage(const Op& op, const OpenArgs& args, const StageState& start,
               int64_t rows, int64_t bits)
      : op_(&op), args_(args.ForLater()), left_(rows), bits_(bits) {
    OpenArgs old = args.WithState(start);
    old.wrapped = true;
    old.resume.version1 |= bits & kVersion1Bits;
    if (old.resume.version1 != 0 && old.order.shuffle &&
        old.order.shuffle->since_version2)
      old.order.shuffle.reset();
    if ((bits & kBeforeDrain) != 0) old.resume.drain = nullptr;
    input_.emplace(op, old);
  }

  BlockPtr Next() override {
    if (!input_->Ready()) return nullptr;
    const size_t count =
        left_ > 0 ? std::min<size_t>(input_->left(), left_) : input_->left();
    const std::shared_ptr<Block> block = input_->Take(count);
    if (left_ == 0) return block;
    block->cursor = MakeCursor(
        [cursor = block->cursor, left = left_, bits = bits_](size_t row) {
          StageState state = Position{cursor, row}.Save();
          MarkRules(state, bits);
          const auto given = static_cast<int64_t>(row) + 1;
          return Rereading(std::move(state),
                           left == Op::kEndless ? left : left - given, bits);
        });
    if (left_ != Op::kEndless) left_ -= static_cast<int64_t>(count);
    if (left_ == 0) {
      const StageState state = block->After(count - 1).Save();
      OpenArgs args = args_.WithState(state);
      args.wrapped = true;
      input_.emplace(*op_, args);
    }
    return block;
  }

  bool done() const override { return input_->done(); }

 private:
  const Op* op_;
  OpenArgs args_;
  int64_t left_;
  int64_t bits_;
  std::optional<RowFeed> input_;
};

}  // namespace

void MarkRules(StageState& state, int64_t bits) {
  if (state.empty()) return;
  state.values[kRulesKey] = {RulesOf(state) | bits};
  for (StageState& input : state.inputs) MarkRules(input, bits);
}

BlockPtr WithStateValue(const BlockPtr& rows, const char* key,
                        std::vector<int64_t> value) {
  if (!rows || rows->rows() == 0) return rows;
  auto block = std::make_shared<Block>(*rows);
  block->cursor = MakeCursor(
      [cursor = rows->cursor, key, value = std::move(value)](size_t row) {
        StageState state = cursor->SaveAfter(row);
        state.values[key] = value;
        return state;
      });
  return block;
}

int64_t Version1Of(const OpenArgs& args) {
  return args.resume.version1 | Version1Of(args.state);
}

int64_t Version1Of(const StageState& state) {
  return RulesOf(state) & kVersion1Bits;
}

bool HasVersion1(const StageState& state) {
  return (RulesOf(state) & kVersion1) != 0 ||
         std::any_of(state.inputs.begin(), state.inputs.end(), HasVersion1);
}

StageState StateForRereading(const OpenArgs& args, int64_t rows) {
  const int64_t changed = (args.resume.version1 == 0 ? kVersion1Bits : 0) |
                          (args.resume.drain ? kBeforeDrain : 0);
  const int64_t bits = RulesOf(args.state) & changed;
  return Rereading(args.state.Input(), bits != 0 ? rows : 0, bits);
}

std::unique_ptr<Stage> OpenResumed(const Op& op, const OpenArgs& args) {
  if (args.state.Has(kRereadKey)) {
    const std::vector<int64_t>& numbers = args.state.Counts(kRereadKey, 2);
    return std::make_unique<ResumedStage>(
        op, args, args.state.Input(), numbers[0],
        numbers[1] & (kVersion1Bits | kBeforeDrain));
  }
  // Later repetitions use the new order, so leave the current one to the marks
  // upstream of the repeat.
  const auto repeats = [](const OpTraits& each) { return each.passes.repeats; };
  const int64_t bits = Version1Of(args);
  if (bits == 0 || args.resume.version1 != 0 ||
      op.FindInLineage(repeats) != nullptr)
    return nullptr;
  return std::make_unique<ResumedStage>(op, args, args.state, Op::kEndless,
                                        bits);
}

}  // namespace pipeline::internal
