// How Highway is set up. Include it before any of Highway's headers.

#ifndef PIPELINE_KERNELS_SIMD_TARGETS_H_
#define PIPELINE_KERNELS_SIMD_TARGETS_H_

#include <type_traits>

#include "src/base/system/process.h"

// Its assertions would need its library, of which we use only the headers.
#undef HWY_IS_DEBUG_BUILD
#define HWY_IS_DEBUG_BUILD 0

// SimdLevel() tells none of the first three apart, and the others' vectors
// cannot be kept in arrays.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS                                               \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | \
   HWY_SVE2_128 | HWY_RVV)

// The build of a function for a level of Simd, or else the portable one. For
// the part of a file that Highway compiles once.
#define PIPELINE_CHOOSE_TARGET(function, simd)                             \
  ::pipeline::internal::ChooseTarget(simd, &HWY_STATIC_DISPATCH(function), \
                                     HWY_CHOOSE_AVX2(function),            \
                                     HWY_CHOOSE_AVX3(function))

namespace pipeline::internal {

// The last two are null where this build has no such target.
template <typename Function>
Function* ChooseTarget(Simd simd, Function* portable,
                       std::type_identity_t<Function*> avx2,
                       std::type_identity_t<Function*> avx512) {
  Function* chosen = nullptr;
  if (simd == Simd::kAvx2) chosen = avx2;
  if (simd == Simd::kAvx512) chosen = avx512;
  return chosen != nullptr ? chosen : portable;
}

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_SIMD_TARGETS_H_
