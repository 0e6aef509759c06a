#include "src/readers/scanner.h"

#include "src/base/bytes.h"
#include "src/base/fail.h"

namespace pipeline::internal {
namespace {

bool LiesIn(std::string_view bytes, const Buffer& buffer) {
  return bytes.empty() || IsPartOf(bytes, {buffer.data, buffer.capacity});
}

RecordLimit LimitOf(const Format& format, const SourceOptions& options) {
  const bool lines =
      format.IsText() && options.max_line_bytes <= options.max_record_bytes;
  return {static_cast<size_t>(lines ? options.max_line_bytes
                                    : options.max_record_bytes),
          lines};
}

}  // namespace

Scanner::Scanner(const Format& format, const ReadOptions& options,
                 BufferPool& pool, size_t block_bytes)
    : format_(&format),
      whole_file_(format.IsWholeFile()),
      options_(options),
      pool_(&pool),
      input_bytes_(
          std::clamp(2 * block_bytes, 2 * kHeadBytes, Stream::kInputBytes)),
      reader_(pool, block_bytes, LimitOf(format, options.source)) {}

void Scanner::Open(const std::string& path, const Bookmark& from,
                   std::optional<int64_t> expected_size) {
  Reset(from);
  stream_.emplace(path, options_, *format_, from.frame, *pool_);
  Begin(from, expected_size);
}

void Scanner::Open(const FileInfo& file, const Bookmark& from,
                   Downloads* downloads) {
  Reset(from);
  stream_.emplace(file, options_, *format_, from.frame, *pool_, downloads,
                  input_bytes_);
  if (checks_late_) stream_->DeferChecks();
  Begin(from, file.size);
}

void Scanner::Begin(const Bookmark& from,
                    std::optional<int64_t> expected_size) {
  bytes_read_ -= stream_->stored_offset();
  if (expected_size && stream_->file_size() != *expected_size) {
    Fail(Code::kFailedPrecondition,
         "The file has {} bytes, but had {} when it was first seen.",
         stream_->file_size(), *expected_size);
  }
  reader_.Attach(*stream_);
  if (from.offset == 0) {
    format_->SkipHeader(reader_);
  } else {
    Jump(from.offset);
  }
  Mark(from.record);
}

void Scanner::Jump(int64_t offset) {
  const int64_t before = stream_->stored_offset();
  reader_.Skip(offset - reader_.offset());
  if (!compressed()) bytes_read_ -= stream_->stored_offset() - before;
  if (reader_.offset() != offset) {
    Fail(Code::kDataLoss, "The file ends at {}, before this record starts.",
         reader_.offset());
  }
}

void Scanner::SkipToCut(int64_t cut) {
  if (compressed()) return Close();
  if (cut > reader_.offset()) {
    bookmark_ = {Bookmark::kUnknown, cut};
    Jump(cut);
    format_->Synchronize(reader_);
    Mark(Bookmark::kUnknown);
  }
  Locate();
  if (reader_.Peek(1).empty()) Close();
}

bool Scanner::SkipTo(const Bookmark& to) {
  if (to.offset < reader_.offset() || to.frame.offset > stream_->offset())
    return false;
  Jump(to.offset);
  Mark(to.record);
  return true;
}

const Bookmark& Scanner::Locate() {
  if (!located_) {
    format_->SkipGap(reader_);
    if (reader_.offset() != bookmark_.offset) Mark(bookmark_.record);
    located_ = true;
  }
  return bookmark_;
}

void Scanner::Close() {
  bytes_read_ = bytes_read();
  if (stream_ && !stream_->PassesLateCheck()) saw_change_ = true;
  stream_.reset();
}

int64_t Scanner::bytes_read() const {
  return bytes_read_ + (stream_ ? stream_->stored_offset() : 0);
}

void Scanner::Mark(int64_t record) {
  const int64_t offset = reader_.offset();
  bookmark_ = {record, offset, stream_->FrameAt(offset)};
  located_ = false;
}

bool Scanner::SkipDamage() {
  try {
    if (!is_open() || !format_->SkipDamage(reader_)) return false;
  } catch (const Error& error) {
    if (error.code() != Code::kDataLoss) throw;
    return false;  // The stream itself is damaged.
  }
  if (reader_.offset() == bookmark_.offset) return false;
  MarkNext();
  return true;
}

std::optional<std::string_view> Scanner::Next() {
  Locate();
  const std::optional<std::string_view> record = format_->Next(reader_);
  if (record) {
    if (record->size() > reader_.limit().bytes) reader_.RefuseRecord();
    const bool stuck = !whole_file_ && reader_.offset() == bookmark_.offset;
    if (stuck || !LiesIn(*record, buffer())) {
      Fail(Code::kInternal, "The format {} returned a record {}.",
           format_->Name(),
           stuck ? "without advancing"
                 : "that is not part of its latest Peek()");
    }
    MarkNext();
  }
  if (!record || whole_file_) Close();
  return record;
}

}  // namespace pipeline::internal
