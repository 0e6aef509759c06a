// Mixes two arrays of numbers by a weight. Every CPU gives the same bits.

#ifndef PIPELINE_KERNELS_WEIGHTED_MEAN_H_
#define PIPELINE_KERNELS_WEIGHTED_MEAN_H_

#include <cstddef>

#include "pipeline/dtype.h"

namespace pipeline::internal {

// Sets each of `values` to `value * weight + other * (1 - weight)`, rounded to
// nearest. The dtype is uint8 or a float, and the weight is from 0 to 1. Both
// arrays are aligned for the dtype, and do not overlap.
void WeightedMean(DType dtype, void* values, const void* others, size_t count,
                  double weight);

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_WEIGHTED_MEAN_H_
