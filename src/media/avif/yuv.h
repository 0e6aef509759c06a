// Turns the planes of a video frame into 8-bit RGB or grey. It is plain code,
// so the bytes are the same on every CPU.

#ifndef PIPELINE_MEDIA_AVIF_YUV_H_
#define PIPELINE_MEDIA_AVIF_YUV_H_

#include <array>
#include <cstdint>

#include "src/media/pixels.h"

namespace pipeline::internal {

struct YuvFormat {
  int bits = 8;
  bool has_chroma = true;
  int shift_x = 0;  // 1 where chroma has half the samples.
  int shift_y = 0;
  bool full_range = true;
  // As ITU-T H.273 numbers them, where 2 is unspecified.
  int matrix = 2;
  int primaries = 2;

  bool operator==(const YuvFormat&) const = default;
};

struct YuvImage {
  YuvFormat format;
  std::array<Pixels, 3> planes;  // Of uint16 samples.
};

// These convert a region, for `out` of its size. The first writes 3 channels,
// with chroma interpolated, and the second the luma into one `channel`.
void YuvToRgb(const YuvImage& in, const Region& region, const Pixels& out);
void LumaToChannel(const YuvImage& in, const Region& region, const Pixels& out,
                   size_t channel);

}  // namespace pipeline::internal

#endif  // PIPELINE_MEDIA_AVIF_YUV_H_
