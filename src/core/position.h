// Positions in a stream. They travel with the rows, so that a saved state
// reflects what the trainer has taken and never what was read ahead.

#ifndef PIPELINE_CORE_POSITION_H_
#define PIPELINE_CORE_POSITION_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace pipeline::internal {

// What a stage needs to continue. Empty means the start.
struct StageState {
  std::map<std::string, std::vector<int64_t>> values{};
  std::vector<StageState> inputs{};

  // Not stored: how many of the pass's skipped records lie before it.
  size_t skips_passed = 0;

  bool empty() const { return values.empty() && inputs.empty(); }
  // These throw as FailState() does if the value is absent or out of range.
  const std::vector<int64_t>& List(const std::string& name) const;
  int64_t Number(const std::string& name, int64_t most = INT64_MAX / 2) const;
  // The state of a stage's only input. At the start, the start.
  const StageState& Input() const;
  // The most that it or any input has passed.
  size_t SkipsPassed() const;
};

// Throws InvalidArgument about a damaged state.
[[noreturn]] void FailState(const std::string& what);

// The saving half of a stage: one per block, immutable, and holding no payload.
class Cursor {
 public:
  virtual ~Cursor() = default;
  // The state from which the stage continues with what follows `row`.
  virtual StageState SaveAfter(size_t row) const = 0;
};

// Cheap to pass along; the state is only worked out if somebody saves it.
struct Position {
  std::shared_ptr<const Cursor> cursor;  // Null at the start.
  size_t row = 0;

  static Position Of(StageState state);
  StageState Save() const {
    return cursor ? cursor->SaveAfter(row) : StageState();
  }
};

// `save_after(row)` must hold no payload.
std::shared_ptr<const Cursor> MakeCursor(
    std::function<StageState(size_t row)> save_after);
// For a stage whose state is its input's and one number: `first` after row 0,
// and `step` more after each further row.
std::shared_ptr<const Cursor> CountingCursor(
    std::shared_ptr<const Cursor> input, const char* name, int64_t first,
    int64_t step);
// A cursor for which every row leads to `position`.
std::shared_ptr<const Cursor> CursorAt(Position position);

}  // namespace pipeline::internal

#endif  // PIPELINE_CORE_POSITION_H_
