// Highway compiles this file once per target.

#include "kernels/color.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/color.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pipeline::internal::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Bytes = hn::ScalableTag<uint8_t>;
using Floats = hn::ScalableTag<float>;
using Words = hn::Rebind<int32_t, Floats>;
using Levels = hn::Rebind<uint8_t, Floats>;
using FloatVec = hn::Vec<Floats>;

HWY_INLINE hn::Vec<Words> LoadWords(const uint8_t* in) {
  return hn::PromoteTo(Words(), hn::LoadU(Levels(), in));
}

HWY_INLINE FloatVec LoadFloats(const uint8_t* in) {
  return hn::ConvertTo(Floats(), LoadWords(in));
}

// Rounds down, and clips.
HWY_INLINE void StoreFloats(FloatVec values, uint8_t* out) {
  const auto words =
      hn::ConvertTo(Words(), hn::Min(values, hn::Set(Floats(), 255.0F)));
  hn::StoreU(hn::DemoteTo(Levels(), words), Levels(), out);
}

HWY_INLINE void StoreBlend(const uint8_t* in, FloatVec other, float factor,
                           uint8_t* out) {
  const auto gap = hn::Sub(LoadFloats(in), other);
  StoreFloats(hn::Add(other, hn::Mul(hn::Set(Floats(), factor), gap)), out);
}

uint8_t BlendOne(float in, float other, float factor) {
  return static_cast<uint8_t>(
      std::clamp(other + factor * (in - other), 0.0F, 255.0F));
}

void Blend(const uint8_t* in, const uint8_t* other, float factor, size_t bytes,
           uint8_t* out) {
  const size_t lanes = hn::Lanes(Floats());
  size_t i = 0;
  for (; i + lanes <= bytes; i += lanes)
    StoreBlend(in + i, LoadFloats(other + i), factor, out + i);
  for (; i < bytes; ++i) out[i] = BlendOne(in[i], other[i], factor);
}

void BlendWithLevel(const uint8_t* in, uint8_t other, float factor,
                    size_t bytes, uint8_t* out) {
  const size_t lanes = hn::Lanes(Floats());
  size_t i = 0;
  for (; i + lanes <= bytes; i += lanes)
    StoreBlend(in + i, hn::Set(Floats(), other), factor, out + i);
  for (; i < bytes; ++i) out[i] = BlendOne(in[i], other, factor);
}

void MaskAndInvert(const uint8_t* in, uint8_t kept, int threshold, size_t bytes,
                   uint8_t* out) {
  const Bytes d;
  const auto lowest = static_cast<uint8_t>(std::min(threshold, 255));
  const uint8_t inversion = threshold > 255 ? 0 : 255;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= bytes; i += hn::Lanes(d)) {
    const auto levels = hn::And(hn::LoadU(d, in + i), hn::Set(d, kept));
    const auto high = hn::Eq(hn::Max(levels, hn::Set(d, lowest)), levels);
    hn::StoreU(hn::Xor(levels, hn::IfThenElseZero(high, hn::Set(d, inversion))),
               d, out + i);
  }
  for (; i < bytes; ++i) {
    const uint8_t level = in[i] & kept;
    out[i] = level >= lowest ? level ^ inversion : level;
  }
}

void Smooth(const uint8_t* in, size_t step, size_t stride, size_t bytes,
            uint8_t* out) {
  constexpr int kTotal = 13;
  constexpr int kReciprocal = 5042;  // Of that, in 16 bits: exact to 13 * 256.
  const hn::ScalableTag<int16_t> d;
  const hn::Rebind<uint8_t, decltype(d)> narrow;
  const std::array<const uint8_t*, 8> around = {
      in - stride - step, in - stride, in - stride + step, in - step, in + step,
      in + stride - step, in + stride, in + stride + step};
  size_t i = 0;
  for (; i + hn::Lanes(d) <= bytes; i += hn::Lanes(d)) {
    const auto own = hn::PromoteTo(d, hn::LoadU(narrow, in + i));
    auto sum = hn::Add(hn::Mul(own, hn::Set(d, 5)), hn::Set(d, kTotal / 2));
    for (const uint8_t* near : around)
      sum = hn::Add(sum, hn::PromoteTo(d, hn::LoadU(narrow, near + i)));
    hn::StoreU(hn::DemoteTo(narrow, hn::MulHigh(sum, hn::Set(d, kReciprocal))),
               narrow, out + i);
  }
  for (; i < bytes; ++i) {
    int sum = 5 * in[i] + kTotal / 2;
    for (const uint8_t* near : around) sum += near[i];
    out[i] = sum / kTotal;
  }
}

// A run of RGB pixels, with each channel by itself. Black fills a short one.
struct Planes {
  static constexpr size_t kPixels = 256;

  alignas(64) uint8_t red[kPixels];
  alignas(64) uint8_t green[kPixels];
  alignas(64) uint8_t blue[kPixels];

  // Both take as many of `pixels` as fit.
  void Load(const uint8_t* in, size_t pixels) {
    const Bytes d;
    std::array<uint8_t, 3 * kPixels> whole;
    if (pixels < kPixels) {
      std::fill(std::copy_n(in, 3 * pixels, whole.begin()), whole.end(), 0);
      in = whole.data();
    }
    for (size_t i = 0; i < kPixels; i += hn::Lanes(d)) {
      hn::Vec<Bytes> r;
      hn::Vec<Bytes> g;
      hn::Vec<Bytes> b;
      hn::LoadInterleaved3(d, in + 3 * i, r, g, b);
      hn::Store(r, d, red + i);
      hn::Store(g, d, green + i);
      hn::Store(b, d, blue + i);
    }
  }
  void Store(size_t pixels, uint8_t* out) const {
    const Bytes d;
    std::array<uint8_t, 3 * kPixels> whole;
    uint8_t* to = pixels < kPixels ? whole.data() : out;
    for (size_t i = 0; i < kPixels; i += hn::Lanes(d)) {
      hn::StoreInterleaved3(hn::Load(d, red + i), hn::Load(d, green + i),
                            hn::Load(d, blue + i), d, to + 3 * i);
    }
    if (to != out) std::memcpy(out, to, 3 * pixels);
  }

  // By the weights of ITU-R 601.
  HWY_INLINE hn::Vec<Words> Grey(size_t i) const {
    const Words d;
    auto sum = hn::Set(d, 1 << 15);
    sum = hn::Add(sum, hn::Mul(LoadWords(red + i), hn::Set(d, 19595)));
    sum = hn::Add(sum, hn::Mul(LoadWords(green + i), hn::Set(d, 38470)));
    sum = hn::Add(sum, hn::Mul(LoadWords(blue + i), hn::Set(d, 7471)));
    return hn::ShiftRight<16>(sum);
  }
};

void BlendWithGrey(const uint8_t* in, float factor, size_t pixels,
                   uint8_t* out) {
  Planes run;
  for (size_t at = 0; at < pixels; at += Planes::kPixels) {
    run.Load(in + 3 * at, pixels - at);
    for (size_t i = 0; i < Planes::kPixels; i += hn::Lanes(Floats())) {
      const FloatVec grey = hn::ConvertTo(Floats(), run.Grey(i));
      StoreBlend(run.red + i, grey, factor, run.red + i);
      StoreBlend(run.green + i, grey, factor, run.green + i);
      StoreBlend(run.blue + i, grey, factor, run.blue + i);
    }
    run.Store(pixels - at, out + 3 * at);
  }
}

// Hues are in sixths of a turn. A channel is at its highest within one sixth of
// its `own` hue, and at its lowest beyond two.
HWY_INLINE void StoreChannel(FloatVec hue, float own, FloatVec high,
                             FloatVec range, uint8_t* out) {
  const Floats d;
  const FloatVec one = hn::Set(d, 1.0F);
  const FloatVec one_way = hn::Abs(hn::Sub(hue, hn::Set(d, own)));
  const FloatVec away = hn::Min(one_way, hn::Sub(hn::Set(d, 6.0F), one_way));
  const FloatVec drop = hn::Min(hn::Max(hn::Sub(away, one), hn::Zero(d)), one);
  StoreFloats(hn::Sub(hn::Add(high, hn::Set(d, 0.5F)), hn::Mul(range, drop)),
              out);
}

void TurnHue(const uint8_t* in, float turns, size_t pixels, uint8_t* out) {
  const Floats d;
  const FloatVec six = hn::Set(d, 6.0F);
  const FloatVec shift = hn::Set(d, 6 * (turns < 0 ? turns + 1 : turns));
  Planes run;
  for (size_t at = 0; at < pixels; at += Planes::kPixels) {
    run.Load(in + 3 * at, pixels - at);
    for (size_t i = 0; i < Planes::kPixels; i += hn::Lanes(d)) {
      const FloatVec r = LoadFloats(run.red + i);
      const FloatVec g = LoadFloats(run.green + i);
      const FloatVec b = LoadFloats(run.blue + i);
      const FloatVec high = hn::Max(r, hn::Max(g, b));
      const FloatVec range = hn::Sub(high, hn::Min(r, hn::Min(g, b)));
      const auto is_red = hn::Eq(r, high);
      const auto is_green = hn::Eq(g, high);
      const FloatVec nearest = hn::IfThenZeroElse(
          is_red, hn::IfThenElse(is_green, hn::Set(d, 2.0F), hn::Set(d, 4.0F)));
      const FloatVec lean = hn::IfThenElse(
          is_red, hn::Sub(g, b),
          hn::IfThenElse(is_green, hn::Sub(b, r), hn::Sub(r, g)));
      FloatVec hue = hn::Add(hn::Add(nearest, shift),
                             hn::Div(lean, hn::Max(range, hn::Set(d, 1.0F))));
      hue = hn::Add(hue, hn::IfThenElseZero(hn::Lt(hue, hn::Zero(d)), six));
      hue = hn::Sub(hue, hn::IfThenElseZero(hn::Gt(hue, six), six));
      StoreChannel(hue, 0, high, range, run.red + i);
      StoreChannel(hue, 2, high, range, run.green + i);
      StoreChannel(hue, 4, high, range, run.blue + i);
    }
    run.Store(pixels - at, out + 3 * at);
  }
}

uint64_t SumOfGrey(const uint8_t* in, size_t pixels) {
  const Words d;
  uint64_t total = 0;
  Planes run;
  for (size_t at = 0; at < pixels; at += Planes::kPixels) {
    run.Load(in + 3 * at, pixels - at);
    auto sums = hn::Zero(d);
    for (size_t i = 0; i < Planes::kPixels; i += hn::Lanes(d))
      sums = hn::Add(sums, run.Grey(i));
    total += hn::GetLane(hn::SumOfLanes(d, sums));
  }
  return total;
}

ColorKernels AllColorKernels() {
  return {Blend,         BlendWithLevel, MaskAndInvert, Smooth,
          BlendWithGrey, TurnHue,        SumOfGrey};
}

}  // namespace
}  // namespace pipeline::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE

namespace pipeline::internal {

const ColorKernels& Colors() {
  static const ColorKernels kernels =
      PIPELINE_CHOOSE_TARGET(AllColorKernels, SimdLevel())();
  return kernels;
}

}  // namespace pipeline::internal

#endif  // HWY_ONCE
