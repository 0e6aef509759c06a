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
#include "pipeline/location.h"
#include "pipeline/queue.h"
#include "pipeline/tensor.h"

namespace pipeline {

namespace internal {
class ReaderResource;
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

  const std::shared_ptr<internal::ReaderResource>& resource() const {
    return resource_;
  }

 protected:
  explicit Reader(std::shared_ptr<internal::ReaderResource> resource)
      : resource_(std::move(resource)) {}

 private:
  std::shared_ptr<internal::ReaderResource> resource_;
};

// Key and value are the queue's string itself; no file is opened.
class IdentityReader : public Reader {
 public:
  using Attrs = ReaderAttrs;
  explicit IdentityReader(const Attrs& attrs = {},
                          const Location& at = Location::Current());
};

// The key is the file's name, and the value its contents.
class WholeFileReader : public Reader {
 public:
  using Attrs = ReaderAttrs;
  explicit WholeFileReader(const Attrs& attrs = {},
                           const Location& at = Location::Current());
};

struct TFRecordReaderAttrs {
  Compression compression_type = Compression::kAuto;
  std::string container{};
  std::string shared_name{};
  std::string name{};
};

// The key is "file:offset". Checksums are always verified.
class TFRecordReader : public Reader {
 public:
  using Attrs = TFRecordReaderAttrs;
  explicit TFRecordReader(const Attrs& attrs = {},
                          const Location& at = Location::Current());
};

}  // namespace pipeline

#endif  // PIPELINE_READER_H_
