// Positions in a stream. They travel with the rows, so that a saved state
// reflects what the trainer has taken and never what was read ahead.

#ifndef PIPELINE_DATA_POSITION_H_
#define PIPELINE_DATA_POSITION_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace pipeline::internal {

struct Address;

// What a mix has given since it was opened. The vectors have an entry per
// input.
struct MixTally {
  const void* op = nullptr;
  int64_t passes = 0;  // Finished, if it runs on into the next.
  std::vector<int64_t> rows{};
  std::vector<int64_t> trips{};    // The passes over the input that have begun.
  std::vector<int64_t> lengths{};  // Empty unless it goes by a field's length.
  int64_t last = 0;                // The input that gave the last row.
};
// Adds to the tallies of the same ops.
void AddTallies(const std::vector<MixTally>& more, std::vector<MixTally>& sums);

// What a stage needs to continue. Empty means the start.
struct StageState {
  // A state with this key is the start for every stage, except the first mix or
  // endless repeat upstream. That one continues from the state in `inputs`. See
  // src/engine/resume/streams.h.
  static constexpr const char* kHandover = "handover";

  std::map<std::string, std::vector<int64_t>> values{};
  std::vector<StageState> inputs{};

  // The members below are not saved.
  // How many records the pass had skipped before this position.
  size_t skips_passed = 0;
  // The tallies of all mixes upstream. If it is empty, the inputs have them.
  std::vector<MixTally> tallies{};
  // For a queue: the address of the last record given.
  std::shared_ptr<const Address> dequeued{};

  bool has_nothing() const { return values.empty() && inputs.empty(); }
  bool empty() const { return has_nothing() || Has(kHandover); }
  bool Has(const std::string& name) const { return values.contains(name); }
  // These throw as FailState() does if the value is absent or out of range.
  const std::vector<int64_t>& List(const std::string& name) const;
  int64_t Number(const std::string& name, int64_t max = INT64_MAX / 2) const;
  // Number(), or 0 at the start.
  int64_t Count(const std::string& name, int64_t max = INT64_MAX / 2) const {
    return empty() ? 0 : Number(name, max);
  }
  // `size` numbers, none of them negative.
  const std::vector<int64_t>& Counts(const std::string& name,
                                     size_t size) const;
  // The state of a stage's only input. An empty state returns itself.
  const StageState& Input() const;
  // For a mix or an endless repeat: what was handed over, or else itself.
  const StageState& Own() const;
  // Follows first inputs from itself to a state that has the value, or null.
  const StageState* Find(const std::string& name) const;
  // The largest `skips_passed` of itself and all inputs.
  size_t SkipsPassed() const;
  std::vector<MixTally> Tallies() const;
};

// Throws InvalidArgument about a damaged state.
[[noreturn]] void FailState(const std::string& what);

// Works out a stage's state after any row of one block. It is immutable, so any
// thread may use it. It outlives the block, so it must keep no values alive.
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

// `save_after(row)` must keep no block's values alive.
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

#endif  // PIPELINE_DATA_POSITION_H_
