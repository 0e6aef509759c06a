#include "src/engine/resume/old_rules.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "src/engine/resume/history.h"
#include "src/engine/row_feed.h"

namespace pipeline::internal {
namespace {

constexpr int64_t kVersion1Bits = kVersion1 | kHadShard;

int64_t RulesOf(const StageState& state) {
  return state.Has(kRulesKey)
             ? state.Number(kRulesKey, kVersion1Bits | kBeforeDrain)
             : 0;
}

struct OldRules {
  int64_t bits = 0;
  // These two are as in PassOptions::Resume, if the era is not 0.
  int64_t era = 0;
  int64_t mix_input = kNoInput;
};

int64_t MixInputOf(const StageState& state) {
  return state.Has(kMixInputKey) ? state.Number(kMixInputKey) : kNoInput;
}

StageState Rereading(StageState input, int64_t rows, OldRules rules) {
  if (rows == 0 || rows == Op::kEndless) return input;
  StageState state = {{{kRereadKey, {rows, rules.bits}}}, {std::move(input)}};
  if (rules.era == 0) return state;
  state.values[kRereadEraKey] = {rules.era};
  if (rules.mix_input != kNoInput)
    state.values[kMixInputKey] = {rules.mix_input};
  return state;
}

// Gives some rows by the old rules. Then it reopens the op at that position, to
// discard whatever was read ahead by those rules.
class ResumedStage : public Stage {
 public:
  ResumedStage(const Op& op, const OpenArgs& args, const StageState& start,
               int64_t rows, OldRules rules)
      : op_(&op), args_(args.ForLater()), left_(rows), rules_(rules) {
    OpenArgs old = args.WithState(start);
    old.wrapped = true;
    old.resume.version1 |= rules.bits & kVersion1Bits;
    if (old.resume.version1 != 0 && old.order.shuffle &&
        old.order.shuffle->since_version2)
      old.order.shuffle.reset();
    if ((rules.bits & kBeforeDrain) != 0) old.resume.drain = nullptr;
    if (rules.era != 0) {
      old.resume.era = rules.era;
      old.resume.mix_input = rules.mix_input;
    }
    input_.emplace(op, old);
  }

  BlockPtr Next() override {
    if (!input_->Ready()) return nullptr;
    const size_t count =
        left_ > 0 ? std::min<size_t>(input_->left(), left_) : input_->left();
    const std::shared_ptr<Block> block = input_->Take(count);
    if (left_ == 0) return block;
    block->cursor = MakeCursor([cursor = block->cursor, left = left_,
                                rules = rules_, op = op_](size_t row) {
      StageState state = Position{cursor, row}.Save();
      if (rules.bits != 0) MarkRules(state, rules.bits);
      if (rules.era != 0) MarkEra(*op, rules.era, state);
      const auto given = static_cast<int64_t>(row) + 1;
      return Rereading(std::move(state),
                       left == Op::kEndless ? left : left - given, rules);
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
  OldRules rules_;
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
  OldRules rules = {.bits = RulesOf(args.state) & changed};
  if (const int64_t era = EraOf(args.state, args.resume.era);
      era != args.resume.era) {
    rules.era = era;
    rules.mix_input = MixInputOf(args.state);
  }
  const bool differ = rules.bits != 0 || rules.era != 0;
  return Rereading(args.state.Input(), differ ? rows : 0, rules);
}

std::unique_ptr<Stage> OpenResumed(const Op& op, const OpenArgs& args) {
  if (args.state.Has(kRereadKey)) {
    const std::vector<int64_t>& numbers = args.state.Counts(kRereadKey, 2);
    return std::make_unique<ResumedStage>(
        op, args, args.state.Input(), numbers[0],
        OldRules{numbers[1] & (kVersion1Bits | kBeforeDrain),
                 args.state.Has(kRereadEraKey)
                     ? args.state.Number(kRereadEraKey)
                     : 0,
                 MixInputOf(args.state)});
  }
  // Later repetitions use the new order, so leave the current one to the marks
  // upstream of the repeat.
  const auto repeats = [](const OpTraits& each) { return each.passes.repeats; };
  const int64_t bits = Version1Of(args);
  if (bits == 0 || args.resume.version1 != 0 ||
      op.FindInLineage(repeats) != nullptr)
    return nullptr;
  return std::make_unique<ResumedStage>(op, args, args.state, Op::kEndless,
                                        OldRules{bits});
}

}  // namespace pipeline::internal
