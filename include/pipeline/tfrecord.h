// Writing TFRecord files, and telling what they are compressed with.

#ifndef PIPELINE_TFRECORD_H_
#define PIPELINE_TFRECORD_H_

#include <memory>
#include <string>
#include <string_view>

#include "pipeline/compression.h"

namespace pipeline {

// Writes under a hidden name, and renames in Close(). A writer destroyed
// before then leaves nothing. TensorFlow reads all codecs but zstd. Not
// thread-safe.
class RecordWriter {
 public:
  // Creates missing folders.
  explicit RecordWriter(const std::string& path,
                        Compression compression = Compression::kNone);
  RecordWriter(RecordWriter&&) noexcept;
  RecordWriter& operator=(RecordWriter&&) noexcept;
  ~RecordWriter();

  void Write(std::string_view record);
  // Flushes to disk and publishes the file. A second call does nothing. After
  // a failed Write() or Close(), it throws and publishes nothing.
  void Close();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// What Compression::kAuto takes this TFRecord file for.
Compression DetectCompression(const std::string& path);

}  // namespace pipeline

#endif  // PIPELINE_TFRECORD_H_
