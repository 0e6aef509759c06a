// Decodes MP3 with mpg123, one frame at a time.
//
// libsndfile uses that library too. But it lets it print, and pick a decoder by
// the CPU, and it stops at a guessed length if a file has no Xing tag.

#include <mpg123.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <new>

#include "src/base/fail.h"
#include "src/media/audio/decoders.h"
#include "src/media/audio/mp3_frames.h"

namespace pipeline::internal {
namespace {

class Mp3Reader final : public AudioReader {
 public:
  explicit Mp3Reader(std::string_view bytes)
      : stream_(FindMp3Frames(bytes)),
        format_{"MP3", stream_.rate, stream_.channels,
                stream_.end - stream_.begin, std::ssize(bytes)},
        at_(stream_.begin) {}

  const AudioFormat& format() const override { return format_; }

  int64_t Seek(int64_t frame) override {
    // A frame's samples overlap those of the two before it, whose data may
    // begin earlier still.
    constexpr int64_t kOverlapping = 2;
    // The order of the decoder's sums repeats after this many frames.
    constexpr int64_t kCycle = 8;
    at_ = stream_.begin + frame;
    next_ = std::max<int64_t>(at_ / stream_.frame_samples - kOverlapping, 0);
    for (int64_t bytes = 0; next_ > 0 && bytes < Mp3Reservoir::kMaxBytes;)
      bytes += Mp3Reservoir::BytesOf(stream_.frames[--next_]);
    next_ -= next_ % kCycle;
    return frame;
  }

  int64_t Read(float* out, int64_t frames) override {
    if (!decoder_) Start();
    const size_t frame_bytes = stream_.channels * sizeof(float);
    const int64_t total = std::min(frames, stream_.end - at_);
    for (int64_t left = total; left > 0;) {
      while (next_ * stream_.frame_samples <= at_) DecodeNext();
      const int64_t skipped = at_ % stream_.frame_samples;
      const int64_t count = std::min(left, stream_.frame_samples - skipped);
      std::memcpy(out, decoded_ + skipped * frame_bytes, count * frame_bytes);
      out += count * stream_.channels;
      at_ += count;
      left -= count;
    }
    return total;
  }

 private:
  void Start() {
    // The other decoders need some kind of CPU, and each rounds differently.
    int error = MPG123_OK;
    decoder_.reset(mpg123_new("generic", &error));
    if (error == MPG123_OUT_OF_MEM) throw std::bad_alloc();
    mpg123_handle* decoder = decoder_.get();
    if (decoder == nullptr ||
        mpg123_param(decoder, MPG123_FLAGS,
                     MPG123_QUIET | MPG123_NO_RESYNC | MPG123_NO_READAHEAD |
                         MPG123_IGNORE_INFOFRAME,
                     0) != MPG123_OK ||
        mpg123_format_none(decoder) != MPG123_OK ||
        mpg123_format(decoder, stream_.rate, static_cast<int>(stream_.channels),
                      MPG123_ENC_FLOAT_32) != MPG123_OK ||
        mpg123_open_feed(decoder) != MPG123_OK) {
      Fail(
          Code::kFailedPrecondition,
          "This libmpg123 lacks the generic decoder, or its output of floats.");
    }
  }

  void DecodeNext() {
    // mpg123 may skip a frame that lacks data, and then its cycle slips.
    const std::string_view frame = reservoir_.Add(stream_.frames[next_]);
    int status = mpg123_feed(
        decoder_.get(), reinterpret_cast<const unsigned char*>(frame.data()),
        frame.size());
    size_t bytes = 0;
    const auto decode = [&] {
      return mpg123_decode_frame(decoder_.get(), nullptr, &decoded_, &bytes);
    };
    if (status == MPG123_OK) status = decode();
    if (status == MPG123_NEW_FORMAT) status = decode();
    if (status != MPG123_OK ||
        bytes != stream_.frame_samples * stream_.channels * sizeof(float))
      FailAudio("MP3", fmt::format("MPEG frame {} is damaged", next_));
    ++next_;
  }

  Mp3Stream stream_;
  AudioFormat format_;
  Mp3Reservoir reservoir_;
  int64_t at_;        // Among the samples of all frames.
  int64_t next_ = 0;  // The frame to decode next.
  std::unique_ptr<mpg123_handle, void (*)(mpg123_handle*)> decoder_{
      nullptr, &mpg123_delete};
  unsigned char* decoded_ = nullptr;  // The latest frame, in the decoder.
};

}  // namespace

std::unique_ptr<AudioReader> OpenMp3(std::string_view bytes) {
  return std::make_unique<Mp3Reader>(bytes);
}

}  // namespace pipeline::internal
