// The CPU kernels that are written with Eigen, which is slow to compile.

#ifndef PIPELINE_KERNELS_ARITHMETIC_H_
#define PIPELINE_KERNELS_ARITHMETIC_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "pipeline/dtype.h"

namespace pipeline::internal {

// The commonest widening casts, in vectors. False if this is not one of them.
bool TryWiden(DType from, const char* in, size_t count, DType to, char* out);

// (value - mean) / stddev of [pixels, channels] floats, perhaps transposed.
// `mean` and `stddev` have an entry per channel, or one. `in` may be unaligned.
void NormalizeFloats(const char* in, int64_t pixels, int64_t channels,
                     std::span<const float> mean, std::span<const float> stddev,
                     bool channels_first, float* out);

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_ARITHMETIC_H_
