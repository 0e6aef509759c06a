// TensorFlow's readers, which take file names from a queue and give records.
//
// A Reader is a handle: copies refer to one reader. It is safe to share
// between threads, which take turns; to read in parallel, give each thread a
// reader of its own on the same queue.

#ifndef PIPELINE_READER_H_
#define PIPELINE_READER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "pipeline/compression.h"
#include "pipeline/format.h"
#include "pipeline/graph.h"
#include "pipeline/location.h"
#include "pipeline/queue.h"
#include "pipeline/tensor.h"

namespace pipeline {

namespace internal {
class ReaderResource;
struct Access;
template <typename A>
class ReaderWith;
}  // namespace internal

// String tensors: scalars from Read(), vectors from ReadUpTo().
struct KeyValue {
  Tensor key;
  Tensor value;
};

// container, shared_name: see <pipeline/resources.h>. A reader without a shared
// name goes by its op's name, which is `name` if that is given.
struct ReaderAttrs {
  std::string container{};
  std::string shared_name{};
  std::string name{};

  using Self = ReaderAttrs;
  [[nodiscard]] Self Container(std::string value) const;
  [[nodiscard]] Self SharedName(std::string value) const;
};

class Reader {
 public:
  // Reads a format of your own.
  explicit Reader(std::shared_ptr<const Format> format,
                  Compression compression = Compression::kAuto,
                  const ReaderAttrs& attrs = {},
                  const Location& at = Location::Current());

  // The next record, or nothing once `filenames` is closed and drained. A file
  // that is missing or damaged throws once, after its good records; the next
  // call goes on with the next file.
  std::optional<KeyValue> Read(const Queue& filenames, const Wait& wait = {});
  // Up to `n` records of one file.
  std::optional<KeyValue> ReadUpTo(const Queue& filenames, int64_t n,
                                   const Wait& wait = {});

  int64_t NumRecordsProduced() const;
  // Files read to their end.
  int64_t NumWorkUnitsCompleted() const;

  // Leaves the current file, and sets the counts to zero.
  void Reset();
  // The counts and the position in the current file. Names that still wait in
  // the queue are not part of it.
  std::string SerializeState() const;
  // A state that is refused (InvalidArgument) leaves the reader reset.
  void RestoreState(std::string_view state);

  // The op's name, such as "TFRecordReader_1".
  const std::string& name() const;
  // The record of its making. All who share it get that of its first maker.
  GraphOpCreation creation() const;

 private:
  friend struct internal::Access;
  template <typename A>
  friend class internal::ReaderWith;

  explicit Reader(std::shared_ptr<internal::ReaderResource> resource)
      : resource_(std::move(resource)) {}
  // A new reader, or the shared one. Without a format, names are the records.
  static std::shared_ptr<internal::ReaderResource> Find(
      std::shared_ptr<const Format> format, Compression compression,
      const ReaderAttrs& attrs, const Location& at);

  std::shared_ptr<internal::ReaderResource> resource_;
};

// Each kind's Attrs takes designated initializers, or TensorFlow's chain of
// setters:
//
//   TextLineReader a({.skip_header_lines = 1, .shared_name = "lines"});
//   TextLineReader b(TextLineReader::SkipHeaderLines(1).SharedName("lines"));

namespace internal {

// Gives a kind of reader the static functions that start such a chain.
template <typename A>
class ReaderWith : public Reader {
 public:
  using Attrs = A;

  static Attrs Container(std::string value) {
    return Attrs().Container(std::move(value));
  }
  static Attrs SharedName(std::string value) {
    return Attrs().SharedName(std::move(value));
  }

 protected:
  ReaderWith(std::shared_ptr<const Format> format, Compression compression,
             const Attrs& attrs, const Location& at)
      : Reader(Find(std::move(format), compression,
                    {attrs.container, attrs.shared_name, attrs.name}, at)) {}
};

}  // namespace internal

// Key and value are the queue's string itself; no file is opened.
class IdentityReader : public internal::ReaderWith<ReaderAttrs> {
 public:
  explicit IdentityReader(const Attrs& attrs = {},
                          const Location& at = Location::Current());
};

// The key is the file's name, and the value its contents.
class WholeFileReader : public internal::ReaderWith<ReaderAttrs> {
 public:
  explicit WholeFileReader(const Attrs& attrs = {},
                           const Location& at = Location::Current());
};

struct TextLineReaderAttrs {
  int64_t skip_header_lines = 0;  // Of every file.
  std::string container{};
  std::string shared_name{};
  std::string name{};

  using Self = TextLineReaderAttrs;
  [[nodiscard]] Self SkipHeaderLines(int64_t value) const;
  [[nodiscard]] Self Container(std::string value) const;
  [[nodiscard]] Self SharedName(std::string value) const;
};

// The key is "file:line", from 1. The value is the line without its LF or CRLF,
// and otherwise exactly as stored; ReadLines() is more forgiving.
class TextLineReader : public internal::ReaderWith<TextLineReaderAttrs> {
 public:
  explicit TextLineReader(const Attrs& attrs = {},
                          const Location& at = Location::Current());

  static Attrs SkipHeaderLines(int64_t value) {
    return Attrs().SkipHeaderLines(value);
  }
};

struct FixedLengthRecordReaderAttrs {
  int64_t header_bytes = 0;
  int64_t footer_bytes = 0;
  // From one record's start to the next one's; 0 stands for `record_bytes`.
  int64_t hop_bytes = 0;
  Compression encoding = Compression::kNone;
  std::string container{};
  std::string shared_name{};
  std::string name{};

  using Self = FixedLengthRecordReaderAttrs;
  [[nodiscard]] Self HeaderBytes(int64_t value) const;
  [[nodiscard]] Self FooterBytes(int64_t value) const;
  [[nodiscard]] Self HopBytes(int64_t value) const;
  [[nodiscard]] Self Encoding(Compression value) const;
  [[nodiscard]] Self Container(std::string value) const;
  [[nodiscard]] Self SharedName(std::string value) const;
};

// The key is "file:record", from 0. A last, partial record is left out. A file
// that is shorter than its header is a DataLoss.
class FixedLengthRecordReader
    : public internal::ReaderWith<FixedLengthRecordReaderAttrs> {
 public:
  explicit FixedLengthRecordReader(int64_t record_bytes,
                                   const Attrs& attrs = {},
                                   const Location& at = Location::Current());

  static Attrs HeaderBytes(int64_t value) { return Attrs().HeaderBytes(value); }
  static Attrs FooterBytes(int64_t value) { return Attrs().FooterBytes(value); }
  static Attrs HopBytes(int64_t value) { return Attrs().HopBytes(value); }
  static Attrs Encoding(Compression value) { return Attrs().Encoding(value); }
};

struct TFRecordReaderAttrs {
  Compression compression_type = Compression::kAuto;
  std::string container{};
  std::string shared_name{};
  std::string name{};

  using Self = TFRecordReaderAttrs;
  [[nodiscard]] Self CompressionType(Compression value) const;
  [[nodiscard]] Self Container(std::string value) const;
  [[nodiscard]] Self SharedName(std::string value) const;
};

// The key is "file:offset". Checksums are always verified.
class TFRecordReader : public internal::ReaderWith<TFRecordReaderAttrs> {
 public:
  explicit TFRecordReader(const Attrs& attrs = {},
                          const Location& at = Location::Current());

  static Attrs CompressionType(Compression value) {
    return Attrs().CompressionType(value);
  }
};

}  // namespace pipeline

#endif  // PIPELINE_READER_H_
