// Reads some extents one after another, a block at a time. Not thread-safe.

#ifndef PIPELINE_READERS_SPLIT_READER_H_
#define PIPELINE_READERS_SPLIT_READER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "src/readers/record_rows.h"
#include "src/readers/source.h"
#include "src/readers/storage.h"

namespace pipeline::internal {

// A record's place, as states hold it.
struct SplitPosition {
  static constexpr size_t kNumbers = 5;

  int64_t split = 0;             // In the rank's plan.
  std::optional<Bookmark> at{};  // Nothing before the extent's first record.

  void AppendTo(std::vector<int64_t>& numbers) const;
  // Throws as FailState() does.
  static SplitPosition From(std::span<const int64_t> numbers, size_t splits);
};

// The cursor of a block of extents.
struct SplitCursor : Cursor {
  static constexpr const char* kKey = "last";

  std::vector<SplitPosition> positions;  // One per row.

  StageState SaveAfter(size_t row) const override;
};

// What to read.
struct ReadRange {
  SplitPosition after{};            // Where in the first extent to start.
  std::vector<FileSplit> splits{};  // Consecutive in the plan.
  // If false, reading starts with the record at `after`.
  bool skips_first = true;
  // The only extent is a part of the plan's, cut only to share out the work.
  // Whoever made the cuts is told the outcome, so a bad one is no error.
  bool provisional_begin = false;
  bool provisional_end = false;
  // A provisional cut is bad if no record starts within this many bytes.
  int64_t reach = 0;
};

// How much a block of records holds, roughly.
struct BlockSize {
  // So that `count` blocks fit in the budget.
  static BlockSize Within(const Budget& budget, size_t usual_bytes,
                          size_t count);

  size_t bytes = 0;
  size_t records = 0;
};

class SplitReader {
 public:
  // Of the last extent.
  enum class Outcome : uint8_t { kMetCut, kMissedCut, kNoStart, kFileEnded };

  SplitReader(const SourceRun& run, ReadRange range, BlockSize block);

  // Whether it is a piece that is entered in the middle. Its two extents are
  // downloaded as one, so it needs StartDownloads() again as it goes on.
  bool wraps() const {
    return range_.splits.size() == 2 &&
           range_.splits[0].file == range_.splits[1].file;
  }
  // Before the first Read(): starts to download up to `max` bytes of each
  // extent. False if the budget held some back, which another call asks for.
  bool StartDownloads(Storage& storage, int64_t max);
  // What its downloads will hold at most from now on.
  int64_t Footprint(const Storage& storage) const;

  // It may have no rows.
  Block Read();

  bool exhausted() const {
    return !scanner_.is_open() && next_ == range_.splits.size();
  }
  Outcome outcome() const { return outcome_; }
  // After it met or missed its cut: the first record that it left.
  const Bookmark& stopped_at() const { return stopped_at_; }
  bool compressed() const { return compressed_; }

 private:
  const FileSplit& split() const { return range_.splits[next_ - 1]; }
  // Where reading of that extent begins and ends, in the file as it is stored.
  std::pair<int64_t, int64_t> StoredRange(size_t index) const;
  int64_t LeftOfOpenSplit() const;
  void OpenNext();
  void EnterAtCut();
  // Adds a record, or finds an end. Returns the bytes that it passed.
  size_t ReadRecord(RecordRows& rows, SplitCursor& cursor);
  // Whether the record at `offset` is the next piece's.
  bool IsPastEnd(int64_t offset);
  // Throws the FaultAtCut(), if any, with the scanner's bookmark at its record.
  void CheckCut(int64_t cut, int64_t start);
  // In a handler: moves past the fault, and returns Fault::end_offset.
  int64_t PassFault();

  const SourceRun run_;
  ReadRange range_;
  const BlockSize block_;
  Scanner scanner_;
  // By extent. They keep what has arrived until the file is open.
  std::vector<std::unique_ptr<RemoteFile>> downloading_;
  size_t next_ = 0;
  // The extent's end, and once reading gets there, the record start after it.
  int64_t end_ = 0;
  bool end_is_exact_ = false;
  // The last cut from which it read, and the record start after that.
  struct Entry {
    int32_t file;
    int64_t cut;
    int64_t start;
  };
  std::optional<Entry> entry_;
  bool after_damage_ = false;
  Outcome outcome_ = Outcome::kFileEnded;
  Bookmark stopped_at_;
  int64_t probed_bytes_ = 0;
  size_t expected_rows_ = 0;
  bool compressed_ = false;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_SPLIT_READER_H_
