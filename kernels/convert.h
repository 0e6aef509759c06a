// The CPU kernels that cast, flip, normalise, transpose and erase as they pad.

#ifndef PIPELINE_KERNELS_CONVERT_H_
#define PIPELINE_KERNELS_CONVERT_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/backend.h"

namespace pipeline::internal {

// PadRows(), with converted values. The job's first row is the conversion's
// `first_row`.
void ConvertRows(const PadJob& job, const Conversion& conversion,
                 size_t first_row, DType to, const void* padding, char* out);

// One row, with no padding.
void ConvertRow(const char* in, std::span<const int64_t> shape,
                const Conversion& conversion, size_t row, DType to, char* out);

// Erases a part of an image, or of each frame of a clip, in place. `values` has
// its dtype, and the shape [channels or 1, choices]. The number of choices is 1
// or kErasedChoices, and each element then gets one at random.
inline constexpr int kErasedChoices = 1 << 12;
void EraseRow(std::span<const int64_t> shape, bool channels_first,
              const Erasure& erasure, const Tensor& values, char* image);

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_CONVERT_H_
