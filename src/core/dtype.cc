#include "pipeline/dtype.h"

#include <array>
#include <bit>
#include <cmath>

#include "src/core/fail.h"

namespace pipeline {
namespace {

struct Traits {
  std::string_view name;
  size_t size;
};

constexpr std::array<Traits, 16> kTraits = {{
    {"bool", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"bytes", sizeof(std::string_view)},
    {"str", sizeof(std::string_view)},
    {"json", sizeof(std::string_view)},
}};

// Drops the low `count` bits, rounding to nearest, ties to even.
uint32_t RoundOff(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

}  // namespace

std::string_view DTypeName(DType dtype) {
  return kTraits.at(static_cast<size_t>(dtype)).name;
}

size_t DTypeSize(DType dtype) {
  return kTraits.at(static_cast<size_t>(dtype)).size;
}

DType ParseDType(std::string_view name) {
  if (name == "string") return DType::kString;
  for (size_t i = 0; i < kTraits.size(); ++i) {
    if (kTraits[i].name == name) return static_cast<DType>(i);
  }
  internal::FailArgument(
      "There is no dtype {}. The dtypes are {}.", internal::Quote(name),
      internal::Join(kTraits, [](const Traits& t) { return t.name; }));
}

Float16 Float16::From(float value) {
  const float size = std::fabs(value);
  uint32_t bits = 0;
  if (std::isnan(value)) {
    bits = 0x7e00;
  } else if (size >= 65520.0F) {
    bits = 0x7c00;
  } else if (size < 0x1p-14F) {
    bits = static_cast<uint32_t>(std::nearbyint(size * 0x1p24F));
  } else {
    bits = RoundOff(std::bit_cast<uint32_t>(size) - (112U << 23), 13);
  }
  return {static_cast<uint16_t>(bits | (std::signbit(value) ? 0x8000 : 0))};
}

Float16::operator float() const {
  const int exponent = (bits >> 10) & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  float size = 0;
  if (exponent == 31) {
    size = fraction == 0 ? INFINITY : NAN;
  } else if (exponent == 0) {
    size = std::ldexp(fraction, -24);
  } else {
    size = std::ldexp(fraction + 1024, exponent - 25);
  }
  return (bits & 0x8000) != 0 ? -size : size;
}

BFloat16 BFloat16::From(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return {static_cast<uint16_t>(std::isnan(value) ? (bits >> 16) | 0x40
                                                  : RoundOff(bits, 16))};
}

BFloat16::operator float() const {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

}  // namespace pipeline
