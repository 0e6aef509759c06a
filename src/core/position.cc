#include "src/core/position.h"

#include <utility>

#include "src/core/fail.h"

namespace pipeline::internal {
namespace {

class StateCursor : public Cursor {
 public:
  explicit StateCursor(StageState state) : state_(std::move(state)) {}
  StageState SaveAfter(size_t /*row*/) const override { return state_; }

 private:
  StageState state_;
};

class PositionCursor : public Cursor {
 public:
  explicit PositionCursor(Position position) : position_(std::move(position)) {}
  StageState SaveAfter(size_t /*row*/) const override {
    return position_.Save();
  }

 private:
  Position position_;
};

}  // namespace

void FailState(const std::string& what) {
  FailArgument("The saved state is damaged: {}.", what);
}

const std::vector<int64_t>& StageState::List(const std::string& name) const {
  const auto found = values.find(name);
  if (found == values.end()) FailState(Quote(name) + " is missing");
  return found->second;
}

int64_t StageState::Number(const std::string& name, int64_t most) const {
  const std::vector<int64_t>& list = List(name);
  if (list.size() != 1 || list[0] < 0 || list[0] > most) {
    FailState(fmt::format("{} is not one number in 0..{}", Quote(name), most));
  }
  return list[0];
}

Position Position::Of(StageState state) {
  return {std::make_shared<StateCursor>(std::move(state))};
}

std::shared_ptr<const Cursor> CursorAt(Position position) {
  return std::make_shared<PositionCursor>(std::move(position));
}

}  // namespace pipeline::internal
