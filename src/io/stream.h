// A file's bytes in order, decompressed as they are read. Text in another
// encoding becomes UTF-8, and then counts as compressed, in a single frame.

#ifndef PIPELINE_IO_STREAM_H_
#define PIPELINE_IO_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "pipeline/format.h"
#include "pipeline/source_options.h"
#include "src/data/buffer_pool.h"
#include "src/io/compression/codec.h"
#include "src/io/file.h"
#include "src/io/transcoder.h"

namespace pipeline::internal {

// Where a frame begins, so that decompression can begin there too.
struct Frame {
  int64_t stored_offset = 0;
  int64_t offset = 0;
};

class Stream {
 public:
  static constexpr size_t kInputBytes = size_t{128} << 10;

  // Starts at `frame`, which in a plain file is always the default one. Of a
  // compressed file it reads `input_bytes` at a time. `downloads` is as for
  // InputFile.
  Stream(const FileInfo& file, const ReadOptions& options, const Format& format,
         Frame frame, BufferPool& pool, Downloads* downloads = nullptr,
         size_t input_bytes = kInputBytes);
  Stream(const std::string& path, const ReadOptions& options,
         const Format& format, Frame frame, BufferPool& pool)
      : Stream(FileInfo{path, kUnknownSize}, options, format, frame, pool) {}

  // A hint that this range of the file, as it is stored, is about to be read.
  void Prefetch(int64_t begin, int64_t end) { file_.Prefetch(begin, end); }

  // Reads at least a byte, or returns 0 at the end. Throws DataLoss once all
  // that precedes damage or a cut has been read.
  size_t Read(std::span<char> out);
  // Fills `out`, unless the file ends or is damaged first. Returns the size
  // read.
  size_t ReadUpToDamage(std::span<char> out);
  // Extends `head`, which holds all that has been read, to `size` bytes in the
  // same way. But damage before the first byte is an error.
  void ReadHead(size_t size, std::string& head);
  // Returns how far it went, which is less than `count` only at the end.
  size_t Skip(size_t count);

  // See InputFile.
  bool IsCached(int64_t offset) const { return file_.IsCached(offset); }
  void DeferChecks() { file_.DeferChecks(); }
  bool PassesLateCheck() const { return file_.PassesLateCheck(); }

  int64_t offset() const { return text_ ? text_->offset() : offset_; }
  int64_t file_size() const { return file_.size(); }
  // How far into the file reading has come.
  int64_t stored_offset() const { return decoder_ ? stored_offset_ : offset_; }
  // How much a plain file still holds; nothing if it is compressed.
  std::optional<size_t> remaining() const;
  bool ended() const { return text_ ? text_->ended() : ended_; }
  // The frame that holds `offset`. Offsets must not decrease from call to call.
  Frame FrameAt(int64_t offset);

 private:
  void Rewind();
  // Whether the rest of the file, which begins with `in`, is all zeros.
  bool IsPadding(std::string_view in);
  size_t ReadEncoded(std::span<char> out);
  size_t Decompress(std::span<char> out);
  std::string_view Input(size_t min_bytes);

  InputFile file_;
  BufferPool* pool_;
  Compression compression_ = Compression::kNone;
  std::unique_ptr<Decoder> decoder_;
  int64_t max_window_bytes_;
  std::unique_ptr<Transcoder> text_;
  int64_t offset_;
  bool ended_ = false;

  int64_t stored_offset_;
  Buffer input_;
  int64_t input_begin_ = 0;  // The part of the file that `input_` holds.
  int64_t input_end_ = 0;
  bool in_frame_ = false;
  std::deque<Frame> frames_;
  std::string damage_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_IO_STREAM_H_
