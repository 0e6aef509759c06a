// Highway compiles this file once per target. Each loop over vectors ends in a
// plain one, which does the same arithmetic.

#include "kernels/weighted_mean.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/simd_targets.h"
#include "src/base/half.h"
#include "src/base/system/process.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/weighted_mean.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pipeline::internal::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The weight has 15 bits, which is within 0.01 of a level.
void MeanOfLevels(uint8_t* values, const uint8_t* others, size_t count,
                  double weight) {
  const auto fixed =
      static_cast<int16_t>(std::min(std::lround(weight * 32768), 32767L));
  const hn::ScalableTag<int16_t> d;
  const hn::Rebind<uint8_t, decltype(d)> bytes;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    const auto own = hn::PromoteTo(d, hn::LoadU(bytes, values + i));
    const auto other = hn::PromoteTo(d, hn::LoadU(bytes, others + i));
    const auto step =
        hn::MulFixedPoint15(hn::Sub(own, other), hn::Set(d, fixed));
    hn::StoreU(hn::DemoteTo(bytes, hn::Add(other, step)), bytes, values + i);
  }
  for (; i < count; ++i) {
    const int step = ((values[i] - others[i]) * fixed + 16384) >> 15;
    values[i] = static_cast<uint8_t>(others[i] + step);
  }
}

using Floats = hn::ScalableTag<float>;

// These three convert a stored type to and from float, one value or a vector at
// a time.
struct StoredFloat32 {
  using Type = float;
  static constexpr bool kHasVectors = true;

  static float Read(float value) { return value; }
  static float Round(float value) { return value; }
  static hn::Vec<Floats> Load(const float* from) {
    return hn::LoadU(Floats(), from);
  }
  static void Store(hn::Vec<Floats> values, float* to) {
    hn::StoreU(values, Floats(), to);
  }
};

struct StoredFloat16 {
  using Type = uint16_t;
  using Halves = hn::Rebind<hwy::float16_t, Floats>;
  // Where Highway emulates the conversion, it truncates.
  static constexpr bool kHasVectors =
      HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

  static float Read(uint16_t half) {
    return BitsAs<float>(FromFloat16Bits(half));
  }
  static uint16_t Round(float value) {
    return ToFloat16Bits(BitsAs<uint32_t>(value));
  }
  static hn::Vec<Floats> Load(const uint16_t* from) {
    const auto* halves = reinterpret_cast<const hwy::float16_t*>(from);
    return hn::PromoteTo(Floats(), hn::LoadU(Halves(), halves));
  }
  static void Store(hn::Vec<Floats> values, uint16_t* to) {
    hn::StoreU(hn::DemoteTo(Halves(), values), Halves(),
               reinterpret_cast<hwy::float16_t*>(to));
  }
};

struct StoredBFloat16 {
  using Type = uint16_t;
  using Halves = hn::Rebind<uint16_t, Floats>;
  using Bits = hn::Rebind<uint32_t, Floats>;
  static constexpr bool kHasVectors = true;

  static float Read(uint16_t half) {
    return BitsAs<float>(FromBFloat16Bits(half));
  }
  static uint16_t Round(float value) {
    return ToBFloat16Bits(BitsAs<uint32_t>(value));
  }
  static hn::Vec<Floats> Load(const uint16_t* from) {
    const auto bits = hn::PromoteTo(Bits(), hn::LoadU(Halves(), from));
    return hn::BitCast(Floats(), hn::ShiftLeft<16>(bits));
  }
  // As RoundOff(). Highway's own conversion truncates.
  static void Store(hn::Vec<Floats> values, uint16_t* to) {
    const auto bits = hn::BitCast(Bits(), values);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(Bits(), 1));
    const auto rounded = hn::ShiftRight<16>(
        hn::Add(hn::Add(bits, odd), hn::Set(Bits(), 0x7fff)));
    const hn::Rebind<int32_t, Floats> ints;
    hn::StoreU(hn::DemoteTo(Halves(), hn::BitCast(ints, rounded)), Halves(),
               to);
  }
};

template <typename Stored>
void MeanOfFloats(void* value_bytes, const void* other_bytes, size_t count,
                  double weight) {
  auto* values = static_cast<typename Stored::Type*>(value_bytes);
  const auto* others = static_cast<const typename Stored::Type*>(other_bytes);
  const auto own = static_cast<float>(weight);
  const auto other = static_cast<float>(1 - weight);
  const Floats d;
  size_t i = 0;
  for (; Stored::kHasVectors && i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    Stored::Store(hn::Add(hn::Mul(Stored::Load(values + i), hn::Set(d, own)),
                          hn::Mul(Stored::Load(others + i), hn::Set(d, other))),
                  values + i);
  }
  for (; i < count; ++i) {
    values[i] = Stored::Round(Stored::Read(values[i]) * own +
                              Stored::Read(others[i]) * other);
  }
}

void MeanOfDoubles(double* values, const double* others, size_t count,
                   double weight) {
  for (size_t i = 0; i < count; ++i)
    values[i] = values[i] * weight + others[i] * (1 - weight);
}

void MeanOfArrays(DType dtype, void* values, const void* others, size_t count,
                  double weight) {
  switch (dtype) {
    case DType::kUInt8:
      return MeanOfLevels(static_cast<uint8_t*>(values),
                          static_cast<const uint8_t*>(others), count, weight);
    case DType::kFloat16:
      return MeanOfFloats<StoredFloat16>(values, others, count, weight);
    case DType::kBFloat16:
      return MeanOfFloats<StoredBFloat16>(values, others, count, weight);
    case DType::kFloat32:
      return MeanOfFloats<StoredFloat32>(values, others, count, weight);
    default:
      return MeanOfDoubles(static_cast<double*>(values),
                           static_cast<const double*>(others), count, weight);
  }
}

}  // namespace
}  // namespace pipeline::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE

namespace pipeline::internal {

void WeightedMean(DType dtype, void* values, const void* others, size_t count,
                  double weight) {
  const auto mean = PIPELINE_CHOOSE_TARGET(MeanOfArrays, SimdLevel());
  mean(dtype, values, others, count, weight);
}

}  // namespace pipeline::internal

#endif  // HWY_ONCE
