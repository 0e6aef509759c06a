// Reads one frame of FLAC, as RFC 9639 lays it out: a header, a subframe of
// residuals for each channel, and a checksum.

#ifndef PIPELINE_MEDIA_AUDIO_FLAC_FRAME_H_
#define PIPELINE_MEDIA_AUDIO_FLAC_FRAME_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "kernels/linear_prediction.h"

namespace pipeline::internal {

struct FlacStream {
  int64_t rate = 0;
  int channels = 0;
  int bits = 0;
  int64_t unit = 1;  // How many samples a step in the frames' numbers is.
};

// Which of two channels are stored as what. "Side" is left minus right.
enum class FlacStereo : uint8_t { kNone, kLeftSide, kSideRight, kMidSide };

struct FlacFrame {
  int64_t first = 0;  // Its first sample's number.
  int64_t count = 0;
  FlacStereo stereo = FlacStereo::kNone;
  size_t header_bytes = 0;
};

// Nothing unless the bytes begin with a sound header of that stream.
std::optional<FlacFrame> ReadFlacHeader(std::string_view bytes,
                                        const FlacStream& stream);

// Fills a block for each channel, whose `samples` must have room. A block's
// samples lack as many low bits as its predictor's are fewer than
// FlacChannelBits(). Returns the frame's size, or nothing if it is damaged.
std::optional<size_t> ReadFlacSubframes(std::string_view bytes,
                                        const FlacStream& stream,
                                        const FlacFrame& frame,
                                        std::span<PredictedBlock> blocks);

// A side channel has one more.
inline int FlacChannelBits(const FlacStream& stream, const FlacFrame& frame,
                           size_t channel) {
  const bool is_side =
      frame.stereo != FlacStereo::kNone &&
      channel == (frame.stereo == FlacStereo::kSideRight ? 0 : 1);
  return stream.bits + (is_side ? 1 : 0);
}

}  // namespace pipeline::internal

#endif  // PIPELINE_MEDIA_AUDIO_FLAC_FRAME_H_
