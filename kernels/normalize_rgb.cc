// Highway compiles this file once per target.

#include "kernels/normalize_rgb.h"

#include <algorithm>

#include "kernels/simd_targets.h"
#include "src/base/system/process.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/normalize_rgb.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pipeline::internal::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Levels = hn::Rebind<uint8_t, Floats>;

// It divides, as the table does: a reciprocal would round differently.
HWY_INLINE hn::Vec<Floats> NormalizeLevels(hn::Vec<Levels> levels,
                                           const RgbJob& job, size_t channel) {
  const Floats d;
  auto values =
      hn::ConvertTo(d, hn::PromoteTo(hn::Rebind<int32_t, Floats>(), levels));
  if (job.flip) values = hn::Reverse(d, values);
  return hn::Div(hn::Sub(hn::Div(values, hn::Set(d, 255.0F)),
                         hn::Set(d, job.moments.mean[channel])),
                 hn::Set(d, job.moments.stddev[channel]));
}

bool NormalizeRgbLines(const RgbJob job) {
  const Floats d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const int64_t last = job.width - lanes;
  // Without real vectors, the table is faster.
  if (last < 0 || HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128) {
    return false;
  }
  // Only whole cache lines are worth writing around the cache.
  constexpr int64_t kLine = 64 / sizeof(float);
  const bool streamed =
      job.streamed && reinterpret_cast<uintptr_t>(job.out) % 64 == 0 &&
      (job.width | job.line_stride | job.plane_stride) % kLine == 0;
  for (int64_t y = 0; y < job.height; ++y) {
    const uint8_t* in = job.in + y * job.width * 3;
    float* out = job.out + y * job.line_stride;
    for (int64_t next = 0; next < job.width; next += lanes) {
      const int64_t x = std::min(next, last);  // The last vector overlaps.
      hn::Vec<Levels> r;
      hn::Vec<Levels> g;
      hn::Vec<Levels> b;
      hn::LoadInterleaved3(Levels(), in + 3 * (job.flip ? last - x : x), r, g,
                           b);
      const auto red = NormalizeLevels(r, job, 0);
      const auto green = NormalizeLevels(g, job, 1);
      const auto blue = NormalizeLevels(b, job, 2);
      if (job.plane_stride == 1) {
        hn::StoreInterleaved3(red, green, blue, d, out + 3 * x);
      } else if (streamed) {
        hn::Stream(red, d, out + x);
        hn::Stream(green, d, out + job.plane_stride + x);
        hn::Stream(blue, d, out + 2 * job.plane_stride + x);
      } else {
        hn::StoreU(red, d, out + x);
        hn::StoreU(green, d, out + job.plane_stride + x);
        hn::StoreU(blue, d, out + 2 * job.plane_stride + x);
      }
    }
  }
  return true;
}

}  // namespace
}  // namespace pipeline::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE

namespace pipeline::internal {

bool TryNormalizeRgb(const RgbJob& job) {
  return PIPELINE_CHOOSE_TARGET(NormalizeRgbLines, SimdLevel())(job);
}

}  // namespace pipeline::internal

#endif  // HWY_ONCE
