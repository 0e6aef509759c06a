// Reads some splits one after another, a block at a time. Not thread-safe.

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

// A record's position, as a state holds it.
struct SplitPosition {
  static constexpr size_t kNumbers = 5;

  int64_t split = 0;             // In the rank's plan.
  std::optional<Bookmark> at{};  // Nothing before the split's first record.

  void AppendTo(std::vector<int64_t>& numbers) const;
  // Throws as FailState() does.
  static SplitPosition From(std::span<const int64_t> numbers, size_t splits);
};

// The cursor of a block that a SplitReader made.
struct SplitCursor : Cursor {
  static constexpr const char* kKey = "last";

  std::vector<SplitPosition> positions;  // One per row.

  StageState SaveAfter(size_t row) const override;
};

// What to read.
struct ReadRange {
  SplitPosition after{};            // Where in the first split to start.
  std::vector<FileSplit> splits{};  // Consecutive in the plan.
  // If false, reading starts with the record at `after`.
  bool skips_first = true;
  // Set if the only split is a part of one in the plan, and was cut there just
  // to spread the work. A bad provisional cut is no error: outcome() reports
  // it.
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
  // How the last split ended.
  enum class Outcome : uint8_t { kMetCut, kMissedCut, kNoStart, kFileEnded };

  SplitReader(const SourceRun& run, ReadRange range, BlockSize block);

  // Whether the piece starts in the middle and wraps around. Its two splits
  // share one window of downloads, so StartDownloads() must be called again as
  // it goes.
  bool wraps() const {
    return range_.splits.size() == 2 &&
           range_.splits[0].file == range_.splits[1].file;
  }
  // Starts to download up to `max` bytes of each split. False if the budget
  // held some back, in which case it can be called again.
  bool StartDownloads(Storage& storage, int64_t max);
  // The most memory that its downloads will hold from now on.
  int64_t Footprint(const Storage& storage) const;

  // The next block, which may have no rows.
  Block Read();

  bool exhausted() const {
    return !scanner_.is_open() && next_ == range_.splits.size();
  }
  Outcome outcome() const { return outcome_; }
  // After kMetCut or kMissedCut: the first record that it did not read.
  const Bookmark& stopped_at() const { return stopped_at_; }
  bool compressed() const { return compressed_; }

 private:
  const FileSplit& split() const { return range_.splits[next_ - 1]; }
  // Where reading of that split begins and ends, in the file's stored bytes.
  std::pair<int64_t, int64_t> StoredRange(size_t index) const;
  int64_t LeftOfOpenSplit() const;
  void OpenNext();
  void EnterAtCut();
  // The same as ReadRecord() for each of the next whole files, but quicker, as
  // far as they are small, local, plain and sound. Returns their size.
  size_t ReadSmallFiles(RecordRows& rows, SplitCursor& cursor);
  // Adds a record, or reaches the end of a split. Returns the record's size.
  size_t ReadRecord(RecordRows& rows, SplitCursor& cursor);
  // The size of the next record's value, if the record may be left unread.
  std::optional<size_t> SizeIfLate();
  // Adds that record, unread if that is best. Returns what it cost, as a size.
  size_t AddLateRecord(RecordRows& rows, size_t size);
  // Whether the record at `offset` is the next piece's.
  bool IsPastEnd(int64_t offset);
  // Throws for the first unreadable record that lies shortly before `cut`, or
  // between `cut` and `start`, where the piece was found to begin. The
  // scanner's bookmark is then at that record. See cut_damage.cc.
  void CheckCut(int64_t cut, int64_t start);
  // In a catch block: skips the fault, and returns Fault::end_offset.
  int64_t PassFault();

  const SourceRun run_;
  ReadRange range_;
  const BlockSize block_;
  Scanner scanner_;
  // By split. They hold the downloaded bytes until the file is opened.
  std::vector<std::unique_ptr<RemoteFile>> downloading_;
  size_t next_ = 0;
  // The split's end. Once reading gets there, the first record start after it.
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
  bool cached_ = true;  // As far as the open file has shown.
  Outcome outcome_ = Outcome::kFileEnded;
  Bookmark stopped_at_;
  int64_t probed_bytes_ = 0;
  size_t expected_rows_ = 0;
  bool compressed_ = false;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_SPLIT_READER_H_
