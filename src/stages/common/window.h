// Reads an input one window of rows at a time. A window can be read again, so a
// stage that reorders rows within it saves only where the window began and how
// much of it has been given out.

#ifndef PIPELINE_STAGES_COMMON_WINDOW_H_
#define PIPELINE_STAGES_COMMON_WINDOW_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "src/base/random.h"
#include "src/engine/row_feed.h"

namespace pipeline::internal {

// A hash of some rows' addresses, to check that a second reading gave the same
// rows.
class AddressHash {
 public:
  // 48 bits, so that a state survives JSON readers whose numbers are doubles.
  static constexpr int64_t kMaxSaved = (int64_t{1} << 48) - 1;

  void Add(const Address& address) {
    bits_ = (bits_ + 1 + address.offset + (int64_t{address.file} << 32) +
             address.copy * kGoldenRatio) *
            kGoldenRatio;
    bits_ ^= bits_ >> 29;
  }
  uint64_t bits() const { return bits_; }
  int64_t saved() const { return static_cast<int64_t>(bits_ >> 16); }

 private:
  uint64_t bits_ = 0;
};

// Throws FailedPrecondition.
[[noreturn]] void FailOtherRecords();

struct Window {
  struct Part {
    BlockPtr block;  // It may lack its cursor.
    uint32_t begin;  // Its rows from here to `end` are in the window.
    uint32_t end;
  };
  struct Row {
    uint32_t part;
    uint32_t row;
  };

  Position start{};
  Position end{};                  // Only if a mix or a cycle feeds it.
  const CycleOp* cycle = nullptr;  // See CycleBehind().
  SchemaPtr schema = NoFields();
  std::vector<Part> parts{};
  size_t row_count = 0;
  size_t bytes = 0;
  std::vector<Row> rows{};  // These two are set by ListRows().
  AddressHash hash{};
  // If it was read again for a restored state: how much had been given out.
  std::optional<size_t> resumed{};

  size_t size() const { return row_count; }
  void Add(const BlockPtr& block, size_t begin, size_t end);
  // Call it once the window is complete. A second call does nothing.
  void ListRows();
  // For a block of what follows the first `given` rows or batches.
  std::shared_ptr<const Cursor> CursorAfter(size_t given) const;
};

// A tombstone that ends the stream is a window by itself, so that it comes
// after the rows before it.
class WindowFeed {
 public:
  // `kind` is a literal that names the stage in errors: "shuffle". If the stage
  // `cuts_rows`, it may give more from a window than the window has rows.
  WindowFeed(std::string_view kind, const Op& input, int64_t window,
             const OpenArgs& args, std::optional<ShuffleRequest> shuffle = {},
             bool cuts_rows = false);

  // The next window if it is complete; never an empty one. Throws if it is over
  // an explicit memory limit, or is not the one that a restored state saw.
  std::optional<Window> Take();
  // Reads until the next window has `rows`, if the budget allows. Reading one
  // row for each that is given out avoids both a stall between windows and the
  // memory for two.
  void ReadAhead(size_t rows);
  // Whether ReadAhead() has completed the next window, so that Take() will
  // give it without reading or failing.
  bool has_full_window() const;
  bool done() const { return next_.size() == 0 && !saved_ && input_.done(); }

 private:
  struct Saved {
    size_t size;
    int64_t hash;
    size_t given;
  };

  bool Fill(size_t rows, bool early);
  void AddRows(size_t count);
  size_t MeetFault(const Fault& fault);
  void CheckMemory() const;

  const Op* op_;
  std::string_view kind_;
  size_t window_;
  bool skips_errors_;
  bool follows_mix_;
  const CycleOp* cycle_;
  Budget budget_;
  Budget::Charge charge_;  // For `next_`.
  RowFeed input_;
  Window next_;
  bool closed_ = false;  // `next_` has met a fault.
  std::optional<Saved> saved_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_COMMON_WINDOW_H_
