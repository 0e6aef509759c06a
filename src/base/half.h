// The bits of 16-bit floats. GPUs run this code too, so both round alike.

#ifndef PIPELINE_BASE_HALF_H_
#define PIPELINE_BASE_HALF_H_

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define PIPELINE_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define PIPELINE_HOST_DEVICE inline
#endif

namespace pipeline::internal {

// std::bit_cast, which device code cannot call.
template <typename To, typename From>
PIPELINE_HOST_DEVICE To BitsAs(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

inline constexpr uint32_t kFloatSign = 0x80000000;
inline constexpr uint32_t kFloatInfinity = 0x7f800000;
inline constexpr uint32_t kFloatQuiet = 0x00400000;

PIPELINE_HOST_DEVICE bool IsNanBits(uint32_t bits) {
  return (bits & ~kFloatSign) > kFloatInfinity;
}

// Drops the low `count` bits, rounding to nearest, ties to even.
PIPELINE_HOST_DEVICE uint32_t RoundOff(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

// These four take or give the bits of a float.

PIPELINE_HOST_DEVICE uint16_t ToFloat16Bits(uint32_t bits) {
  const auto size = BitsAs<float>(bits & ~kFloatSign);
  uint32_t half = 0;
  if (IsNanBits(bits)) {
    half = 0x7e00;
  } else if (size >= 65520.0F) {
    half = 0x7c00;
  } else if (size < 0x1p-14F) {
    half = static_cast<uint32_t>(rintf(size * 0x1p24F));
  } else {
    half = RoundOff((bits & ~kFloatSign) - (112U << 23), 13);
  }
  return static_cast<uint16_t>(half | (bits & kFloatSign) >> 16);
}

PIPELINE_HOST_DEVICE uint32_t FromFloat16Bits(uint16_t half) {
  const uint32_t size = half & 0x7fffU;
  uint32_t bits = (size << 13) + (112U << 23);
  if (size >= 0x7c00) {
    bits = kFloatInfinity | (size > 0x7c00 ? kFloatQuiet : 0);
  } else if (size < 0x400) {
    bits = BitsAs<uint32_t>(static_cast<float>(size) * 0x1p-24F);
  }
  return bits | (half & 0x8000U) << 16;
}

PIPELINE_HOST_DEVICE uint16_t ToBFloat16Bits(uint32_t bits) {
  return static_cast<uint16_t>(IsNanBits(bits) ? (bits | kFloatQuiet) >> 16
                                               : RoundOff(bits, 16));
}

PIPELINE_HOST_DEVICE uint32_t FromBFloat16Bits(uint16_t half) {
  return static_cast<uint32_t>(half) << 16;
}

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_HALF_H_
