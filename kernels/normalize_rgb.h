// The commonest conversion, in vectors: about twice as fast as its table.

#ifndef PIPELINE_KERNELS_NORMALIZE_RGB_H_
#define PIPELINE_KERNELS_NORMALIZE_RGB_H_

#include <array>
#include <cstdint>

namespace pipeline::internal {

struct RgbMoments {
  std::array<float, 3> mean;
  std::array<float, 3> stddev;
};

// One uint8 [height, width, 3] image. The strides count floats.
struct RgbJob {
  const uint8_t* in;
  int64_t height;
  int64_t width;
  bool flip;
  RgbMoments moments;
  float* out;
  int64_t line_stride;
  int64_t plane_stride;   // 1 if the output's channels are interleaved too.
  bool streamed = false;  // As in PadJob. The caller needs StreamedWrites.
};

// Writes (value / 255 - mean) / stddev. Does nothing, and returns false, if the
// image is narrower than a vector.
bool TryNormalizeRgb(const RgbJob& job);

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_NORMALIZE_RGB_H_
