// Steps through the records of one file after another, in any Format. Both the
// public Readers and a Dataset's source are built on it. Not thread-safe.

#ifndef PIPELINE_READERS_SCANNER_H_
#define PIPELINE_READERS_SCANNER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "pipeline/format.h"
#include "src/io/buffered_reader.h"
#include "src/io/stream.h"

namespace pipeline::internal {

// Enough to start reading at a record.
struct Bookmark {
  static constexpr int64_t kUnknown = -1;  // A record's number, after a cut.
  int64_t record = 0;
  int64_t offset = 0;
  Frame frame{};

  bool IsPossible() const {
    return record >= 0 && record < INT64_MAX / 2 && frame.stored_offset >= 0 &&
           frame.stored_offset < INT64_MAX / 2 && frame.offset >= 0 &&
           frame.offset <= offset && offset < INT64_MAX / 2;
  }
};

class Scanner {
 public:
  Scanner(const Format& format, const ReadOptions& options, BufferPool& pool,
          size_t block_bytes);

  // If the file's size is not `expected_size`, that is a FailedPrecondition.
  void Open(const std::string& path, const Bookmark& from = {},
            std::optional<int64_t> expected_size = std::nullopt);
  // Likewise, but needs no request to learn a URL's size. `downloads` is as for
  // InputFile.
  void Open(const FileInfo& file, const Bookmark& from, Downloads* downloads);
  // A hint that the open file will be read from `begin`, or from where it is if
  // that is later, to `end`. Both are offsets in the file as it is stored.
  void Prefetch(int64_t begin, int64_t end) {
    stream_->Prefetch(std::max(begin, stored_offset()), end);
  }
  void Close();
  // Closes it, with bookmark() at `from`.
  void Reset(const Bookmark& from) {
    Close();
    bookmark_ = from;
  }
  // For the files opened from now on, which are of the same kind.
  void set_format(const Format& format) { format_ = &format; }
  // Little is read in advance beyond this offset.
  void set_horizon(int64_t offset) { reader_.set_horizon(offset); }
  // Reading on beyond this offset throws MetBarrier.
  void set_barrier(int64_t offset) { reader_.set_barrier(offset); }
  // For many small reads: checks that a file is unchanged only when it is
  // closed. If saw_change() after the last Close(), discard everything that was
  // read.
  void DeferChecks() { checks_late_ = true; }
  bool saw_change() const { return saw_change_; }
  bool is_open() const { return stream_.has_value(); }

  // Moves from the file's start to the first record of the piece that begins at
  // `cut`. If there is none, as in any compressed file, it closes the file.
  void SkipToCut(int64_t cut);
  // Moves forward to a record. False if reopening the file there would be
  // quicker.
  bool SkipTo(const Bookmark& to);

  // Skips what lies before the next record, and returns that record's bookmark.
  const Bookmark& Locate();
  // The next record, as a view into buffer(). It closes the file at its end,
  // which for a whole-file format is right after the only record.
  std::optional<std::string_view> Next();

  // For leaving a record unread. `bytes` is all that it takes in the file.
  ByteReader& reader() { return reader_; }
  bool IsCached(size_t bytes) const {
    return stream_->IsCached(reader_.offset() + static_cast<int64_t>(bytes) -
                             1);
  }
  void PassOver(size_t bytes) {
    Jump(reader_.offset() + static_cast<int64_t>(bytes));
    reader_.ExpectSkips();
    MarkNext();
  }

  // Call this after Next() has thrown DataLoss. False if the rest of the file
  // is lost.
  bool SkipDamage();

  // Of the next record, or of the one that failed.
  const Bookmark& bookmark() const { return bookmark_; }
  const Buffer& buffer() const { return reader_.buffer(); }
  bool compressed() const { return !stream_->remaining(); }
  int64_t file_size() const { return stream_->file_size(); }
  int64_t stored_offset() const { return stream_->stored_offset(); }
  size_t buffered() const { return reader_.buffered(); }
  // Whether a record has been over the limit.
  bool refused_record() const { return reader_.refused_record(); }
  // From all files so far, before decompression.
  int64_t bytes_read() const;

 private:
  void Begin(const Bookmark& from, std::optional<int64_t> expected_size);
  void Jump(int64_t offset);
  void Mark(int64_t record);
  void MarkNext() {
    Mark(bookmark_.record + (bookmark_.record == Bookmark::kUnknown ? 0 : 1));
  }

  const Format* format_;
  bool whole_file_;
  ReadOptions options_;
  BufferPool* pool_;
  size_t input_bytes_;  // Of a compressed file, read at a time.
  std::optional<Stream> stream_;
  BufferedReader reader_;
  Bookmark bookmark_;
  bool located_ = false;
  bool checks_late_ = false;
  bool saw_change_ = false;
  int64_t bytes_read_ = 0;  // Does not include the open file's current offset.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_SCANNER_H_
