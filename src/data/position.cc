#include "src/data/position.h"

#include <algorithm>
#include <utility>

#include "src/base/fail.h"

namespace pipeline::internal {
namespace {

class FunctionCursor : public Cursor {
 public:
  explicit FunctionCursor(std::function<StageState(size_t)> save_after)
      : save_after_(std::move(save_after)) {}
  StageState SaveAfter(size_t row) const override { return save_after_(row); }

 private:
  std::function<StageState(size_t)> save_after_;
};

}  // namespace

void AddTallies(const std::vector<MixTally>& more,
                std::vector<MixTally>& sums) {
  for (const MixTally& tally : more) {
    const auto sum =
        std::find_if(sums.begin(), sums.end(),
                     [&](const MixTally& each) { return each.op == tally.op; });
    if (sum == sums.end()) {
      sums.push_back(tally);
      continue;
    }
    sum->passes += tally.passes;
    for (size_t i = 0; i < tally.rows.size(); ++i) {
      sum->rows[i] += tally.rows[i];
      sum->trips[i] += tally.trips[i];
    }
    for (size_t i = 0; i < tally.lengths.size(); ++i)
      sum->lengths[i] += tally.lengths[i];
  }
}

void FailState(const std::string& what) {
  FailArgument("The saved state is damaged: {}.", what);
}

const std::vector<int64_t>& StageState::List(const std::string& name) const {
  const auto found = values.find(name);
  if (found == values.end()) FailState(Quote(name) + " is missing");
  return found->second;
}

int64_t StageState::Number(const std::string& name, int64_t max) const {
  const std::vector<int64_t>& list = List(name);
  if (list.size() != 1 || list[0] < 0 || list[0] > max) {
    FailState(fmt::format("{} is not one number in 0..{}", Quote(name), max));
  }
  return list[0];
}

const std::vector<int64_t>& StageState::Counts(const std::string& name,
                                               size_t size) const {
  const std::vector<int64_t>& list = List(name);
  const auto is_count = [](int64_t n) { return n >= 0 && n < INT64_MAX / 2; };
  if (list.size() != size || !std::all_of(list.begin(), list.end(), is_count))
    FailState(fmt::format("{} is not {} counts", Quote(name), size));
  return list;
}

const StageState& StageState::Own() const {
  if (!Has(kHandover)) return *this;
  if (inputs.size() != 1) FailState("nothing is handed over");
  return inputs[0];
}

const StageState* StageState::Find(const std::string& name) const {
  const StageState* state = this;
  while (!state->Has(name)) {
    if (state->inputs.empty()) return nullptr;
    state = state->inputs.data();
  }
  return state;
}

std::vector<MixTally> StageState::Tallies() const {
  if (!tallies.empty()) return tallies;
  std::vector<MixTally> sums;
  for (const StageState& input : inputs) AddTallies(input.Tallies(), sums);
  return sums;
}

const StageState& StageState::Input() const {
  if (empty()) return *this;
  if (inputs.size() != 1) FailState("a stage has no input");
  return inputs[0];
}

size_t StageState::SkipsPassed() const {
  size_t passed = skips_passed;
  for (const StageState& input : inputs)
    passed = std::max(passed, input.SkipsPassed());
  return passed;
}

Position Position::Of(StageState state) {
  return {MakeCursor([state = std::move(state)](size_t) { return state; })};
}

std::shared_ptr<const Cursor> MakeCursor(
    std::function<StageState(size_t row)> save_after) {
  return std::make_shared<FunctionCursor>(std::move(save_after));
}

std::shared_ptr<const Cursor> CountingCursor(
    std::shared_ptr<const Cursor> input, const char* name, int64_t first,
    int64_t step) {
  return MakeCursor([=, input = std::move(input)](size_t row) {
    return StageState{{{name, {first + step * static_cast<int64_t>(row)}}},
                      {Position{input, row}.Save()}};
  });
}

std::shared_ptr<const Cursor> CursorAt(Position position) {
  return MakeCursor(
      [position = std::move(position)](size_t) { return position.Save(); });
}

}  // namespace pipeline::internal
