#include "pipeline/dtype.h"

#include <array>
#include <bit>

#include "src/base/fail.h"
#include "src/base/half.h"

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
  return {internal::ToFloat16Bits(std::bit_cast<uint32_t>(value))};
}

Float16::operator float() const {
  return std::bit_cast<float>(internal::FromFloat16Bits(bits));
}

BFloat16 BFloat16::From(float value) {
  return {internal::ToBFloat16Bits(std::bit_cast<uint32_t>(value))};
}

BFloat16::operator float() const {
  return std::bit_cast<float>(internal::FromBFloat16Bits(bits));
}

}  // namespace pipeline
