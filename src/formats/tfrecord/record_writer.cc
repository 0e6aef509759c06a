#include <optional>

#include "pipeline/tfrecord.h"
#include "src/base/fail.h"
#include "src/io/compression/codec.h"
#include "src/io/crc32c.h"
#include "src/io/file.h"

namespace pipeline {

class RecordWriter::Impl {
 public:
  Impl(const std::string& path, Compression compression)
      : path_(path),
        encoder_(internal::MakeEncoder(compression)),
        file_(path) {}

  void Write(std::string_view record) {
    Guarded([&] {
      if (pending_.size() >= kFrameBytes) Flush(false);
      const uint64_t length = record.size();
      AppendWithChecksum(BytesOf(length));
      AppendWithChecksum(record);
    });
  }

  void Close() {
    if (closed_) return;
    Guarded([&] {
      Flush(true);
      file_->Commit();
    });
    closed_ = true;
    file_.reset();
  }

 private:
  // Resuming in a compressed file reads from the start of a frame, so frames
  // are small, and hold whole records.
  static constexpr size_t kFrameBytes = size_t{256} << 10;

  template <typename T>
  static std::string_view BytesOf(const T& number) {
    return {reinterpret_cast<const char*>(&number), sizeof number};
  }

  template <typename Work>
  void Guarded(const Work& work) {
    if (!file_) {
      internal::Fail(Code::kFailedPrecondition, "The writer of {} {}.",
                     internal::Quote(path_),
                     closed_ ? "is closed" : "has failed, and left no file");
    }
    try {
      work();
    } catch (const std::exception&) {
      file_.reset();
      throw;
    }
  }

  void AppendWithChecksum(std::string_view bytes) {
    const uint32_t checksum = internal::MaskedCrc32c(bytes);
    pending_.append(bytes).append(BytesOf(checksum));
  }

  void Flush(bool last) {
    if (encoder_) {
      encoded_.clear();
      encoder_->Encode(pending_, last, encoded_);
    }
    file_->Write(encoder_ ? encoded_ : pending_);
    pending_.clear();
  }

  std::string path_;
  std::unique_ptr<internal::Encoder> encoder_;
  std::optional<internal::AtomicFile> file_;
  std::string pending_;
  std::string encoded_;
  bool closed_ = false;
};

RecordWriter::RecordWriter(const std::string& path, Compression compression)
    : impl_(std::make_unique<Impl>(path, compression)) {}
RecordWriter::RecordWriter(RecordWriter&&) noexcept = default;
RecordWriter& RecordWriter::operator=(RecordWriter&&) noexcept = default;
RecordWriter::~RecordWriter() = default;

void RecordWriter::Write(std::string_view record) { impl_->Write(record); }
void RecordWriter::Close() { impl_->Close(); }

}  // namespace pipeline
