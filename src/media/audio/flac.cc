// Decodes FLAC. libFLAC restores one frame's samples at a time, and took half
// of a speech recipe's time. This reads several frames, and restores them in
// the lanes of a vector.

#include <algorithm>
#include <memory>
#include <vector>

#include "src/base/fail.h"
#include "src/media/audio/decoders.h"
#include "src/media/audio/flac_frame.h"
#include "src/media/bytes.h"

namespace pipeline::internal {
namespace {

// Gives a frame's restored blocks their low bits, and makes them left and
// right.
void FinishFlacChannels(const FlacStream& stream, const FlacFrame& frame,
                        std::span<const PredictedBlock> blocks) {
  for (size_t i = 0; i < blocks.size(); ++i) {
    const int wasted =
        FlacChannelBits(stream, frame, i) - blocks[i].predictor.sample_bits;
    if (wasted == 0) continue;
    for (int32_t& sample : std::span(blocks[i].samples, frame.count))
      sample <<= wasted;
  }
  if (frame.stereo == FlacStereo::kNone) return;
  // Unsigned, since a file may make them overflow.
  auto* const a = reinterpret_cast<uint32_t*>(blocks[0].samples);
  auto* const b = reinterpret_cast<uint32_t*>(blocks[1].samples);
  const int64_t count = frame.count;
  if (frame.stereo == FlacStereo::kLeftSide) {
    for (int64_t i = 0; i < count; ++i) b[i] = a[i] - b[i];
  } else if (frame.stereo == FlacStereo::kSideRight) {
    for (int64_t i = 0; i < count; ++i) a[i] += b[i];
  } else {
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t right = a[i] - (static_cast<int32_t>(b[i]) >> 1);
      a[i] = right + b[i];
      b[i] = right;
    }
  }
}

class FlacReader final : public AudioReader {
 public:
  FlacReader(std::string_view bytes, LazyBytes* lazy) : lazy_(lazy) {
    constexpr int kMaxBits = 24;
    const auto number = [bytes](uint64_t at, size_t size) {
      return static_cast<int64_t>(NumberAt(bytes, at, size, ByteOrder::kBig));
    };
    uint64_t at = 4;
    for (bool is_last = false; !is_last; at += 4 + number(at + 1, 3)) {
      Load(BytesAt(bytes, at, 4));
      if (at + 4 + number(at + 1, 3) > bytes.size())
        FailAudio("FLAC", "it is cut short before its samples");
      is_last = number(at, 1) >= 0x80;
    }
    rest_ = bytes.substr(at);
    stream_ = {.rate = number(18, 3) >> 4,
               .channels = static_cast<int>(number(20, 1) >> 1 & 7) + 1,
               .bits = static_cast<int>(number(20, 2) >> 4 & 31) + 1};
    if ((number(4, 4) & 0x7fffffff) != 34 || stream_.rate == 0 ||
        stream_.bits < 4)
      FailAudio("FLAC", "its header is damaged");
    if (stream_.bits > kMaxBits) {
      FailArgument(
          "The FLAC audio has {} bits a sample, and at most {} are decoded.",
          stream_.bits, kMaxBits);
    }
    format_ = {"FLAC", stream_.rate, stream_.channels, {}, std::ssize(bytes)};
    if (const int64_t total = number(21, 5) & 0xfffffffff; total > 0)
      format_.frames = total;
    // With no compression, in the longest block that is declared or is usual.
    constexpr int64_t kUsualBlock = 4608;
    frame_bytes_ =
        (std::max(number(10, 2), kUsualBlock) * (stream_.bits + 1) / 8 + 64) *
        stream_.channels;
    Load(rest_.substr(0, 2 * frame_bytes_));
    FindNumbering(/*declares_one_size=*/number(8, 2) == number(10, 2));
  }

  const AudioFormat& format() const override { return format_; }

  // Frames say where they are, so it bisects the bytes.
  int64_t Seek(int64_t frame) override {
    constexpr size_t kNear = 4096;
    for (size_t size = rest_.size(); size > kNear;) {
      std::string_view probe = rest_.substr(size / 2);
      Load(probe.substr(0, 2 * frame_bytes_));
      const std::optional<FlacFrame> found =
          FindFrame(probe, std::min(size - size / 2, frame_bytes_));
      if (found && found->first > next_ && found->first <= origin_ + frame) {
        size -= rest_.size() - probe.size();
        rest_ = probe;
        next_ = found->first;
      } else {
        size /= 2;
      }
    }
    return next_ - origin_;
  }

  int64_t Read(float* out, int64_t frames) override {
    const int channels = stream_.channels;
    const float scale = 1.0F / static_cast<float>(1 << (stream_.bits - 1));
    int64_t done = 0;
    while (done < frames) {
      if (frame_ == frames_.size() && !DecodeFrames(frames - done)) break;
      const int64_t count =
          std::min(frames - done, frames_[frame_].count - used_);
      for (int channel = 0; channel < channels; ++channel) {
        ScaleSamples(BlocksOf(frame_)[channel].samples + used_, count, scale,
                     out + done * channels + channel, channels);
      }
      done += count;
      used_ += count;
      if (used_ < frames_[frame_].count) continue;
      ++frame_;
      used_ = 0;
    }
    return done;
  }

 private:
  void Load(std::string_view part) const {
    if (lazy_ != nullptr) lazy_->Load(part);
  }

  std::span<PredictedBlock> BlocksOf(size_t frame) {
    return std::span(blocks_).subspan(frame * stream_.channels,
                                      stream_.channels);
  }

  // Frames of one size are numbered, and others have their first sample's
  // number. A part that was cut from a longer stream does not start at 0.
  void FindNumbering(bool declares_one_size) {
    const std::optional<FlacFrame> first = ReadFlacHeader(rest_, stream_);
    if (!first) return;
    bool counts_frames = (rest_[1] & 1) == 0;
    if (counts_frames && !declares_one_size) {
      // Early encoders varied the size without setting that flag.
      MakeRoom(*first);
      const size_t size =
          ReadFlacSubframes(rest_, stream_, *first, BlocksOf(0)).value_or(0);
      const auto second = ReadFlacHeader(rest_.substr(size), stream_);
      counts_frames = second && second->first == first->first + 1;
    }
    if (counts_frames) stream_.unit = first->count;
    next_ = origin_ = first->first * stream_.unit;
  }

  // Forgets the blocks' samples if they have too little room for the frame.
  void MakeRoom(const FlacFrame& frame) {
    if (frame.count <= room_) return;
    room_ = (frame.count + kPredictionLanes - 1) / kPredictionLanes *
            kPredictionLanes;
    // Blocks that are a power of two apart would compete for cache lines.
    const int64_t stride = room_ + 16;
    blocks_.resize(std::max<int64_t>(kPredictionLanes / stream_.channels, 1) *
                   stream_.channels);
    samples_.assign(blocks_.size() * stride, 0);
    for (size_t i = 0; i < blocks_.size(); ++i)
      blocks_[i].samples = &samples_[i * stride];
  }

  // Moves `bytes` to a sound frame that begins within `limit` bytes.
  std::optional<FlacFrame> FindFrame(std::string_view& bytes, size_t limit) {
    constexpr int kMaxFalseHeaders = 4;
    const std::string_view starts = bytes.substr(0, limit);
    int tries = 0;
    for (size_t at = starts.find('\xff');
         at != starts.npos && tries < kMaxFalseHeaders;
         at = starts.find('\xff', at + 1)) {
      const std::optional<FlacFrame> frame =
          ReadFlacHeader(bytes.substr(at), stream_);
      if (!frame) continue;
      ++tries;
      MakeRoom(*frame);
      if (!ReadFlacSubframes(bytes.substr(at), stream_, *frame, BlocksOf(0)))
        continue;
      bytes.remove_prefix(at);
      return frame;
    }
    return std::nullopt;
  }

  // As many as fill the lanes, or hold the wanted samples. False at the end.
  bool DecodeFrames(int64_t wanted) {
    const auto at_end = [this] {
      Load(rest_.substr(0, frame_bytes_));
      return rest_.empty() || (rest_.size() == 128 && rest_.starts_with("TAG"));
    };
    frames_.clear();
    frame_ = 0;
    for (const int64_t end = next_ + wanted; next_ < end && !at_end();) {
      const std::optional<FlacFrame> frame = ReadFlacHeader(rest_, stream_);
      if (!frame || frame->first != next_) FailDamaged();
      if (!frames_.empty() && frame->count > room_) break;
      MakeRoom(*frame);
      const std::optional<size_t> size =
          ReadFlacSubframes(rest_, stream_, *frame, BlocksOf(frames_.size()));
      if (!size) FailDamaged();
      rest_.remove_prefix(*size);
      next_ += frame->count;
      frames_.push_back(*frame);
      if (frames_.size() * stream_.channels == blocks_.size()) break;
    }
    if (!at_end() && rest_.starts_with("fLaC")) {
      FailArgument(
          "The FLAC audio is several files joined together, and only single "
          "ones are decoded.");
    }
    RestoreSamples(std::span(blocks_).first(frames_.size() * stream_.channels));
    for (size_t i = 0; i < frames_.size(); ++i)
      FinishFlacChannels(stream_, frames_[i], BlocksOf(i));
    return !frames_.empty();
  }

  [[noreturn]] void FailDamaged() const {
    FailAudio("FLAC",
              fmt::format("it is cut short, or damaged, at {:.3f} s",
                          static_cast<double>(next_ - origin_) / stream_.rate));
  }

  LazyBytes* lazy_;
  size_t frame_bytes_ = 0;  // The most that a frame takes, unless it is odd.
  FlacStream stream_;
  AudioFormat format_;
  std::string_view rest_;  // From the next frame on.
  int64_t origin_ = 0;     // The number of the file's first sample.
  int64_t next_ = 0;       // That of the next frame's.

  // The frames that have been decoded, with a block for each channel.
  std::vector<FlacFrame> frames_;
  std::vector<PredictedBlock> blocks_;
  std::vector<int32_t> samples_;
  int64_t room_ = 0;  // In each block.
  size_t frame_ = 0;  // Where Read() is among them.
  int64_t used_ = 0;
};

}  // namespace

std::unique_ptr<AudioReader> OpenFlac(std::string_view bytes, LazyBytes* lazy) {
  return std::make_unique<FlacReader>(bytes, lazy);
}

}  // namespace pipeline::internal
