// The interface that a file format implements. One Format serves both a
// Reader and a Dataset, which bring decompression, read-ahead, error places
// and resuming.

#ifndef PIPELINE_FORMAT_H_
#define PIPELINE_FORMAT_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "pipeline/compression.h"
#include "pipeline/error.h"
#include "pipeline/sniff.h"

namespace pipeline {

// A file's bytes, after decompression. The views that it returns stay valid
// until the next call of Peek() or Skip() that needs more than buffered(); the
// one that Format::Next() returns is kept alive by the library.
class ByteReader {
 public:
  ByteReader(const ByteReader&) = delete;
  ByteReader& operator=(const ByteReader&) = delete;

  // At least the next `count` bytes, and fewer only at the end of the file.
  // Does not advance. Throws if the bytes cannot be had.
  std::string_view Peek(size_t count) {
    if (window_.size() < count) Refill(count);
    return window_;
  }
  // Like Peek(), but stops short at damage, which a later Peek() meets again.
  std::string_view PeekBeforeDamage(size_t count) {
    try {
      return Peek(count);
    } catch (const Error& error) {
      if (error.code() != Code::kDataLoss) throw;
      return window_;
    }
  }
  // Advances by `count` bytes, or to the end. Returns how far it went.
  size_t Skip(size_t count) {
    if (window_.size() < count) return SkipSlowly(count);
    window_.remove_prefix(count);
    return count;
  }
  size_t buffered() const { return window_.size(); }
  // Of the next byte.
  int64_t offset() const {
    return end_offset_ - static_cast<int64_t>(window_.size());
  }

 protected:
  ByteReader() = default;
  ~ByteReader() = default;

  virtual void Refill(size_t count) = 0;
  virtual size_t SkipSlowly(size_t count) = 0;

  // `window` holds the next bytes, and ends at `end_offset` in the file.
  void SetWindow(std::string_view window, int64_t end_offset) {
    window_ = window;
    end_offset_ = end_offset;
  }
  std::string_view window() const { return window_; }

 private:
  std::string_view window_;
  int64_t end_offset_ = 0;
};

// Cuts a file into records. Its methods are called from many threads at once
// and keep no state, so that reading can start again at any record's offset.
class Format {
 public:
  virtual ~Format() = default;

  // Such as "TFRecord". Ops are named after it.
  virtual std::string Name() const = 0;
  // The settings that decide what the records are. Saved states hold it.
  virtual std::string Settings() const { return ""; }

  // Skips what precedes a file's first record.
  virtual void SkipHeader(ByteReader& /*in*/) const {}
  // Advances past one record, and returns it as a part of the latest Peek().
  // Returns nothing at the end of the file. Throws Error if it is damaged.
  virtual std::optional<std::string_view> Next(ByteReader& in) const = 0;

  // Skips what may lie before a record and belongs to none, as blank lines do.
  virtual void SkipGap(ByteReader& /*in*/) const {}

  // True if it has Synchronize(), so that a plain file can be read in pieces.
  virtual bool CanSplit() const { return false; }
  // From any byte past the header: goes on to a nearby record's start, or to
  // the file's end. Where it lands must depend only on the file and the offset.
  // A wrong guess is found out by the piece before, and reported.
  virtual void Synchronize(ByteReader& /*in*/) const {}

  // After Next() has thrown DataLoss without advancing: goes to the next intact
  // record or the end of the file, for Dataset::SkipErrors(). False if it
  // cannot, and then the rest of the file is lost.
  virtual bool SkipDamage(ByteReader& /*in*/) const { return false; }

  // What a Reader calls the record.
  virtual std::string Key(const std::string& file, int64_t record,
                          int64_t /*offset*/) const {
    return file + ":" + std::to_string(record);
  }
  // How many records a file of that size holds, if the size tells.
  virtual std::optional<int64_t> RecordsIn(int64_t /*bytes*/) const {
    return std::nullopt;
  }
  // True if records are lines of text, and so come under the limit on lines.
  // UTF-16 and UTF-32 then reach it as UTF-8, and offsets count those bytes.
  virtual bool IsText() const { return false; }
  // For text: the name, for iconv, of another encoding to convert from.
  virtual std::string Encoding() const { return ""; }
  // For text: whether a file that looks like this kind of text is an error. One
  // that is no text, or a placeholder, always is.
  virtual bool Refuses(FileKind /*kind*/) const { return false; }
  // True if every file is exactly one record.
  virtual bool IsWholeFile() const { return false; }
  // True if a file that begins with `head` is certainly not compressed, even
  // if it begins like a codec's magic number.
  virtual bool IsPlain(std::string_view /*head*/) const { return false; }
  // True if a record can begin with any bytes, so that Compression::kNone must
  // be believed even of a file that looks compressed.
  virtual bool AllowsAnyBytes() const { return true; }
};

}  // namespace pipeline

#endif  // PIPELINE_FORMAT_H_
