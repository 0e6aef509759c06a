// Converts numbers from one dtype to another.

#ifndef PIPELINE_KERNELS_CAST_H_
#define PIPELINE_KERNELS_CAST_H_

#include <cstddef>

#include "pipeline/dtype.h"

namespace pipeline::internal {

// Floats round to nearest, ties to even, or towards zero if they become
// integers; any number but zero is true. `in` may be unaligned. Throws
// InvalidArgument, naming the value, if `to` has no place for one.
void CastValues(DType from, const char* in, size_t count, DType to, char* out);

// Whether `to` has a place for every value of `from`, if perhaps a rounded one.
bool NeverOverflows(DType from, DType to);

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_CAST_H_
