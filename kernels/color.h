// Changes to the colours of 8-bit pixels. The arithmetic is Pillow's, step for
// step, but for the hue, and every CPU gives the same bytes.
//
// To "blend" is to give `other + factor * (in - other)`, rounded down and
// clipped. No output may overlap an input.

#ifndef PIPELINE_KERNELS_COLOR_H_
#define PIPELINE_KERNELS_COLOR_H_

#include <cstddef>
#include <cstdint>

namespace pipeline::internal {

struct ColorKernels {
  void (*blend)(const uint8_t* in, const uint8_t* other, float factor,
                size_t bytes, uint8_t* out);
  void (*blend_with_level)(const uint8_t* in, uint8_t other, float factor,
                           size_t bytes, uint8_t* out);
  // Clears the bits that `kept` lacks, and then inverts the levels that are at
  // least `threshold`, which may be 256.
  void (*mask_and_invert)(const uint8_t* in, uint8_t kept, int threshold,
                          size_t bytes, uint8_t* out);
  // Each byte's mean with its eight neighbours, in which it counts five times.
  // They are `step` and `stride` bytes away, and must all be there.
  void (*smooth)(const uint8_t* in, size_t step, size_t stride, size_t bytes,
                 uint8_t* out);

  // These take RGB.
  void (*blend_with_grey)(const uint8_t* in, float factor, size_t pixels,
                          uint8_t* out);
  // As torchvision does for a tensor. `turns` is from -1 to 1.
  void (*turn_hue)(const uint8_t* in, float turns, size_t pixels, uint8_t* out);
  uint64_t (*sum_of_grey)(const uint8_t* in, size_t pixels);
};

// Those for this CPU.
const ColorKernels& Colors();

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_COLOR_H_
