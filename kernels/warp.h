// Mirroring, shearing, shifting and rotating 8-bit pixels. It computes in
// integers, so every CPU gives the same bytes.

#ifndef PIPELINE_KERNELS_WARP_H_
#define PIPELINE_KERNELS_WARP_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/resize.h"

namespace pipeline::internal {

// Reverses the order of a row's pixels. `out` must not overlap it.
void MirrorRow(const uint8_t* in, size_t pixels, size_t channels, uint8_t* out);

// Takes a point of the result to one of the input. Pixel (0, 0) covers the
// square from (0, 0) to (1, 1).
struct Affine {
  struct Axis {
    double per_x;
    double per_y;
    double offset;

    double At(double x, double y) const {
      return per_x * x + per_y * y + offset;
    }
  };

  Axis x = {1, 0, 0};
  Axis y = {0, 1, 0};
};

// The result has the input's size.
struct WarpJob {
  const uint8_t* in;
  size_t in_stride;
  int64_t height;
  int64_t width;
  size_t channels;  // With a filter, 1 or 3.
  Affine map;
  std::optional<Filter> filter;  // Without one, it takes the nearest pixel.
  const uint8_t* fill;           // The pixel for points outside the input.
  uint8_t* out;                  // With no gaps between rows.
};

void WarpPixels(const WarpJob& job, BufferPool& pool);

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_WARP_H_
