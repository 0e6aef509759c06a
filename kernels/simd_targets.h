// How Highway is set up. Include it before any of Highway's headers.

#ifndef PIPELINE_KERNELS_SIMD_TARGETS_H_
#define PIPELINE_KERNELS_SIMD_TARGETS_H_

// Its assertions would need its library, of which we use only the headers.
#undef HWY_IS_DEBUG_BUILD
#define HWY_IS_DEBUG_BUILD 0

// SimdLevel() tells none of the first three apart, and the others' vectors
// cannot be kept in arrays.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS                                               \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | \
   HWY_SVE2_128 | HWY_RVV)

#endif  // PIPELINE_KERNELS_SIMD_TARGETS_H_
