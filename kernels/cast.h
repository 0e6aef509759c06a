// Converts numbers from one dtype to another.

#ifndef PIPELINE_KERNELS_CAST_H_
#define PIPELINE_KERNELS_CAST_H_

#include <cstddef>

#include "pipeline/dtype.h"

namespace pipeline::internal {

// Floats round to nearest, ties to even, or towards zero if they become
// integers. Any number but zero is true. `in` may be unaligned. Throws
// InvalidArgument, naming the value, if one is outside the range of `to`.
void CastValues(DType from, const char* in, size_t count, DType to, char* out);

// Whether every value of `from` is in the range of `to`. It may be rounded.
bool NeverOverflows(DType from, DType to);

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_CAST_H_
