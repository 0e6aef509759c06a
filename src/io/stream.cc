#include "src/io/stream.h"

#include <algorithm>
#include <array>
#include <utility>

#include "src/base/fail.h"
#include "src/io/wrong_file.h"

namespace pipeline::internal {
namespace {

// No zstd writes or reads a window over 2 GiB, so such a header is damaged.
[[noreturn]] void FailWindow(uint64_t window, int64_t limit, int64_t at) {
  const bool impossible = window > uint64_t{2} << 30;
  Fail(impossible ? Code::kDataLoss : Code::kResourceExhausted,
       "The zstd frame at byte {} of the file asks for a window of {} bytes, "
       "which is over the limit of {}. {} {} {}.",
       at, window, limit, impossible ? "It is damaged, so raising" : "Raise",
       Option("max_window_bytes"),
       impossible ? "cannot help" : "if there is memory for it");
}

}  // namespace

Stream::Stream(const FileInfo& file, const ReadOptions& options,
               const Format& format, Frame frame, BufferPool& pool,
               Downloads* downloads, size_t input_bytes)
    : file_(file, downloads),
      pool_(&pool),
      max_window_bytes_(options.source.max_window_bytes),
      offset_(frame.offset),
      stored_offset_(frame.stored_offset) {
  const bool is_trusted_plain =
      options.compression == Compression::kNone && format.AllowsAnyBytes();
  const bool begins_text = format.IsText() && frame.stored_offset == 0;
  if (is_trusted_plain && !begins_text) return;

  std::array<char, kHeadBytes> buffer;  // NOLINT: only the part read is used.
  std::string_view head(buffer.data(), file_.ReadAt(0, buffer));
  FileType type = SniffFile(head);
  if (!is_trusted_plain)
    compression_ = ChooseCompression(options.compression, head, type, format);
  decoder_ = MakeDecoder(compression_, max_window_bytes_);
  if (decoder_) {
    input_ = pool.Allocate(input_bytes);
    frames_.push_back(frame);
  }
  if (!begins_text) return;

  // If the file is compressed or the read was short, that was not the text's
  // head.
  if (decoder_ ||
      (head.size() < buffer.size() && !file_.EndsAt(std::ssize(head)))) {
    head = {buffer.data(), ReadUpToDamage(buffer)};
    type = SniffFile(head);
    Rewind();
  }
  if (options.source.sniff) RefuseOtherThanText(type, format, file.name);
  std::string encoding = EncodingOf(head, format.Encoding());
  if (encoding.empty()) return;
  text_ = std::make_unique<Transcoder>(
      std::move(encoding),
      [this](std::span<char> out) { return ReadEncoded(out); });
}

void Stream::Rewind() {
  offset_ = stored_offset_ = 0;
  ended_ = in_frame_ = false;
  damage_.clear();
  if (decoder_) {
    decoder_ = MakeDecoder(compression_, max_window_bytes_);
    frames_.resize(1);
  }
}

size_t Stream::ReadUpToDamage(std::span<char> out) {
  size_t size = 0;
  try {
    while (size < out.size() && !ended()) size += Read(out.subspan(size));
  } catch (const Error& error) {
    if (error.code() != Code::kDataLoss) throw;
  }
  return size;
}

void Stream::ReadHead(size_t size, std::string& head) {
  size_t done = head.size();
  head.resize(size);
  if (done == 0) done = Read(head);
  head.resize(done + ReadUpToDamage(std::span(head).subspan(done)));
}

size_t Stream::Read(std::span<char> out) {
  return text_ ? text_->Read(out) : ReadEncoded(out);
}

size_t Stream::ReadEncoded(std::span<char> out) {
  if (decoder_) return Decompress(out);
  const size_t count = file_.ReadAt(offset_, out);
  offset_ += static_cast<int64_t>(count);
  ended_ = file_.EndsAt(offset_);
  return count;
}

size_t Stream::Skip(size_t count) {
  if (remaining()) {
    count = std::min(count, *remaining());
    offset_ += static_cast<int64_t>(count);
    return count;
  }
  const Buffer scratch = pool_->Allocate(std::min(count, kInputBytes));
  size_t done = 0;
  while (done < count && !ended()) {
    done += Read({scratch.data, std::min(scratch.capacity, count - done)});
  }
  return done;
}

std::optional<size_t> Stream::remaining() const {
  if (decoder_ || text_) return std::nullopt;
  return std::max<int64_t>(file_.size() - offset_, 0);
}

Frame Stream::FrameAt(int64_t offset) {
  if (text_) frames_.clear();
  if (!decoder_ || text_) return {};
  while (frames_.size() > 1 && frames_[1].offset <= offset) frames_.pop_front();
  return frames_.front();
}

std::string_view Stream::Input(size_t min_bytes) {
  const auto held = input_end_ - stored_offset_;
  if (stored_offset_ < input_begin_ || held < 0 ||
      (held < static_cast<int64_t>(min_bytes) && !file_.EndsAt(input_end_))) {
    const size_t size =
        file_.ReadAt(stored_offset_, {input_.data, input_.capacity});
    input_begin_ = stored_offset_;
    input_end_ = input_begin_ + static_cast<int64_t>(size);
  }
  return {input_.data + (stored_offset_ - input_begin_),
          static_cast<size_t>(input_end_ - stored_offset_)};
}

// bsdtar and tapes fill a file's last block with zeros, which gzip ignores too.
bool Stream::IsPadding(std::string_view in) {
  constexpr int64_t kMaxPadding = int64_t{1} << 20;
  const int64_t left = file_.size() - stored_offset_;
  if (in[0] != '\0' || left <= 0 || left > kMaxPadding) return false;
  std::string rest(left, '\0');
  for (std::span<char> unread = rest; !unread.empty();) {
    const size_t count =
        file_.ReadAt(file_.size() - std::ssize(unread), unread);
    if (count == 0) return false;
    unread = unread.subspan(count);
  }
  return rest.find_first_not_of('\0') == std::string::npos;
}

size_t Stream::Decompress(std::span<char> out) {
  size_t done = 0;
  while (done < out.size() && damage_.empty()) {
    // Reading the file can throw, which must not lose what is in `out`.
    if (done > 0 &&
        (stored_offset_ == input_end_ || stored_offset_ < input_begin_))
      break;
    // ISA-L needs a gzip header in one piece.
    const std::string_view in = Input(in_frame_ ? 1 : kHeadBytes);
    if (!in_frame_) {
      if (done > 0 && in.starts_with('\0')) break;  // Likewise.
      ended_ = in.empty() || IsPadding(in);
      if (ended_) break;
      const uint64_t window = decoder_->WindowBytes(in);
      if (std::cmp_greater(window, max_window_bytes_)) {
        if (done > 0) break;
        FailWindow(window, max_window_bytes_, stored_offset_);
      }
      frames_.push_back({stored_offset_, offset_});
    }
    const Decoder::Step step = decoder_->Decode(in, out.subspan(done));
    stored_offset_ += step.consumed;
    offset_ += static_cast<int64_t>(step.produced);
    done += step.produced;
    in_frame_ = !step.frame_ended;
    if (step.refused_memory > 0) {
      if (done > 0) break;
      Fail(Code::kResourceExhausted,
           "The {} block near byte {} of the file needs {} bytes of memory, "
           "which is over the limit of {}. Raise {} if there is memory for it.",
           CompressionName(compression_), stored_offset_, step.refused_memory,
           max_window_bytes_, Option("max_window_bytes"));
    }
    if (step.error != nullptr) {
      damage_ = fmt::format("is damaged near byte {} of the file: {}",
                            stored_offset_, step.error);
    } else if (in_frame_ && step.consumed == 0 && step.produced == 0) {
      damage_ =
          fmt::format("is cut short at byte {} of the file", stored_offset_);
    }
  }
  if (done == 0 && !damage_.empty()) {
    Fail(Code::kDataLoss, "The {} stream {}.", CompressionName(compression_),
         damage_);
  }
  return done;
}

}  // namespace pipeline::internal
