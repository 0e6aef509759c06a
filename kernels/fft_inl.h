// Stockham's FFT, of as many frames as a vector has lanes. A "row" is one
// vector, and a complex point is two rows.
//
// log_mel.cc includes it once for each of Highway's targets, which is why its
// guard toggles.

#if defined(PIPELINE_KERNELS_FFT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PIPELINE_KERNELS_FFT_INL_H_
#undef PIPELINE_KERNELS_FFT_INL_H_
#else
#define PIPELINE_KERNELS_FFT_INL_H_
#endif

#include "kernels/log_mel.h"
#include "kernels/simd_targets.h"

// After the targets are set up.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pipeline::internal::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Floats>;
inline constexpr int64_t kWidth = hn::MaxLanes(Floats());

HWY_INLINE Vector Splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector LoadRow(const float* rows, int64_t i) {
  return hn::Load(Floats(), rows + i * kWidth);
}
HWY_INLINE void StoreRow(Vector row, float* rows, int64_t i) {
  hn::Store(row, Floats(), rows + i * kWidth);
}

struct FftPoint {
  Vector re;
  Vector im;
};

HWY_INLINE FftPoint LoadPoint(const float* rows, int64_t i) {
  return {LoadRow(rows, 2 * i), LoadRow(rows, 2 * i + 1)};
}
HWY_INLINE void StorePoint(FftPoint a, float* rows, int64_t i) {
  StoreRow(a.re, rows, 2 * i);
  StoreRow(a.im, rows, 2 * i + 1);
}
HWY_INLINE FftPoint operator+(FftPoint a, FftPoint b) {
  return {a.re + b.re, a.im + b.im};
}
HWY_INLINE FftPoint operator-(FftPoint a, FftPoint b) {
  return {a.re - b.re, a.im - b.im};
}
HWY_INLINE FftPoint operator*(FftPoint a, float b) {
  return {a.re * Splat(b), a.im * Splat(b)};
}
HWY_INLINE FftPoint operator*(FftPoint a, const std::complex<float>& b) {
  const Vector re = Splat(b.real());
  const Vector im = Splat(b.imag());
  return {a.re * re - a.im * im, a.re * im + a.im * re};
}
// a + ib, and a - ib.
HWY_INLINE FftPoint PlusI(FftPoint a, FftPoint b) {
  return {a.re - b.im, a.im + b.re};
}
HWY_INLINE FftPoint MinusI(FftPoint a, FftPoint b) {
  return {a.re + b.im, a.im - b.re};
}
HWY_INLINE Vector Norm(FftPoint a) { return a.re * a.re + a.im * a.im; }

// The transform of 2, 4 or 5 points, in place.
template <int64_t kRadix>
HWY_INLINE void Butterfly(FftPoint* a) {
  if constexpr (kRadix == 2) {
    const FftPoint sum = a[0] + a[1];
    a[1] = a[0] - a[1];
    a[0] = sum;
  } else if constexpr (kRadix == 4) {
    const FftPoint even_sum = a[0] + a[2];
    const FftPoint even_difference = a[0] - a[2];
    const FftPoint odd_sum = a[1] + a[3];
    const FftPoint odd_difference = a[1] - a[3];
    a[0] = even_sum + odd_sum;
    a[1] = MinusI(even_difference, odd_difference);
    a[2] = even_sum - odd_sum;
    a[3] = PlusI(even_difference, odd_difference);
  } else {
    constexpr float kCos72 = 0.30901699437F;
    constexpr float kCos144 = -0.80901699437F;
    constexpr float kSin72 = 0.95105651630F;
    constexpr float kSin144 = 0.58778525229F;
    const FftPoint outer_sum = a[1] + a[4];
    const FftPoint outer_difference = a[1] - a[4];
    const FftPoint inner_sum = a[2] + a[3];
    const FftPoint inner_difference = a[2] - a[3];
    const FftPoint cos1 = a[0] + outer_sum * kCos72 + inner_sum * kCos144;
    const FftPoint cos2 = a[0] + outer_sum * kCos144 + inner_sum * kCos72;
    const FftPoint sin1 =
        outer_difference * kSin72 + inner_difference * kSin144;
    const FftPoint sin2 =
        outer_difference * kSin144 - inner_difference * kSin72;
    a[0] = a[0] + outer_sum + inner_sum;
    a[1] = MinusI(cos1, sin1);
    a[2] = MinusI(cos2, sin2);
    a[3] = PlusI(cos2, sin2);
    a[4] = PlusI(cos1, sin1);
  }
}

// Splits each of `count` interleaved transforms into kRadix shorter ones.
template <int64_t kRadix>
void FftPass(const MelPlan& plan, int64_t count, const float* in, float* out) {
  const int64_t apart = plan.points / kRadix;
  const int64_t root_step = plan.settings.n_fft / plan.points;
  const std::complex<float>* roots = plan.roots.data();
  for (int64_t first = 0; first < apart; first += count) {
    for (int64_t i = 0; i < count; ++i) {
      FftPoint a[kRadix];
#pragma GCC unroll 5
      for (int64_t k = 0; k < kRadix; ++k)
        a[k] = LoadPoint(in, first + i + k * apart);
      Butterfly<kRadix>(a);
      if (first > 0) {
#pragma GCC unroll 5
        for (int64_t k = 1; k < kRadix; ++k)
          a[k] = a[k] * roots[k * first * root_step];
      }
#pragma GCC unroll 5
      for (int64_t k = 0; k < kRadix; ++k)
        StorePoint(a[k], out, kRadix * first + k * count + i);
    }
  }
}

// Likewise for any radix, by the definition.
inline void PlainFftPass(const MelPlan& plan, int64_t radix, int64_t count,
                         const float* in, float* out) {
  const int64_t apart = plan.points / radix;
  const int64_t root_step = plan.settings.n_fft / plan.points;
  for (int64_t first = 0; first < apart; first += count) {
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t k = 0; k < radix; ++k) {
        FftPoint sum = LoadPoint(in, first + i);
        for (int64_t j = 1; j < radix; ++j) {
          sum = sum + LoadPoint(in, first + i + j * apart) *
                          plan.roots[j * k % radix * apart * root_step];
        }
        StorePoint(sum * plan.roots[k * first * root_step], out,
                   radix * first + k * count + i);
      }
    }
  }
}

// Takes n_fft rows of samples, and returns a row of energy for each bin. That
// is in `rows` or in `spare`, which both have room for the plan's points.
inline float* PowerSpectrum(const MelPlan& plan, float* rows, float* spare) {
  const int64_t points = plan.points;
  const bool paired = points != plan.settings.n_fft;
  if (!paired) {
    for (int64_t i = points - 1; i >= 0; --i)
      StorePoint({LoadRow(rows, i), Splat(0)}, rows, i);
  }
  int64_t count = 1;
  for (const int64_t radix : plan.radices) {
    if (radix == 2) {
      FftPass<2>(plan, count, rows, spare);
    } else if (radix == 4) {
      FftPass<4>(plan, count, rows, spare);
    } else if (radix == 5) {
      FftPass<5>(plan, count, rows, spare);
    } else {
      PlainFftPass(plan, radix, count, rows, spare);
    }
    count *= radix;
    std::swap(rows, spare);
  }
  const std::complex<float>* roots = plan.roots.data();
  for (int64_t k = 0; k <= points / 2; ++k) {
    const FftPoint a = LoadPoint(rows, k);
    if (!paired) {
      StoreRow(Norm(a), spare, k);
      continue;
    }
    // Twice the transforms of the even samples and of the odd ones.
    const FftPoint b = LoadPoint(rows, k == 0 ? 0 : points - k);
    const FftPoint even = {a.re + b.re, a.im - b.im};
    const FftPoint odd = FftPoint{a.im + b.im, b.re - a.re} * roots[k];
    StoreRow(Norm(even + odd) * Splat(0.25F), spare, k);
    StoreRow(Norm(even - odd) * Splat(0.25F), spare, points - k);
  }
  return spare;
}

}  // namespace pipeline::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // PIPELINE_KERNELS_FFT_INL_H_
