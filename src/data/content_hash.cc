#include "src/data/content_hash.h"

#include <isa-l/crc64.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "src/base/half.h"
#include "src/base/random.h"

namespace pipeline::internal {
namespace {

template <typename T>
T LoadNumber(const char* data, size_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof value, sizeof value);
  return value;
}

// A whole number has the bits of that integer.
uint64_t BitsOfReal(double value) {
  if (std::isnan(value)) return kGoldenRatio;
  if (std::abs(value) < 0x1p63 && value == std::trunc(value))
    return static_cast<int64_t>(value);
  return std::bit_cast<uint64_t>(value);
}

uint64_t BitsOfNumber(DType dtype, const char* data, size_t i) {
  switch (dtype) {
    case DType::kInt8:
      return int64_t{LoadNumber<int8_t>(data, i)};
    case DType::kInt16:
      return int64_t{LoadNumber<int16_t>(data, i)};
    case DType::kInt32:
      return int64_t{LoadNumber<int32_t>(data, i)};
    case DType::kUInt16:
      return LoadNumber<uint16_t>(data, i);
    case DType::kUInt32:
      return LoadNumber<uint32_t>(data, i);
    case DType::kInt64:
    case DType::kUInt64:
      return LoadNumber<uint64_t>(data, i);
    case DType::kFloat16:
      return BitsOfReal(
          BitsAs<float>(FromFloat16Bits(LoadNumber<uint16_t>(data, i))));
    case DType::kBFloat16:
      return BitsOfReal(
          BitsAs<float>(FromBFloat16Bits(LoadNumber<uint16_t>(data, i))));
    case DType::kFloat32:
      return BitsOfReal(LoadNumber<float>(data, i));
    case DType::kFloat64:
      return BitsOfReal(LoadNumber<double>(data, i));
    default:
      return LoadNumber<uint8_t>(data, i);
  }
}

}  // namespace

uint64_t HashContents(std::string_view bytes) {
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  return Hash({crc64_ecma_refl(0, data, bytes.size()), bytes.size()});
}

uint64_t HashValue(const ColumnView& column, size_t row) {
  const Field& field = column.field();
  if (IsScalarString(field)) return HashContents(column.bytes(row));
  const char* data = column.data(row);
  const size_t count = column.size(row);
  std::array<uint64_t, 512> words{};
  uint64_t hash = count;
  for (size_t first = 0; first < count; first += words.size()) {
    const size_t size = std::min(words.size(), count - first);
    for (size_t i = 0; i < size; ++i) {
      words[i] =
          IsString(field.dtype)
              ? HashContents(LoadNumber<std::string_view>(data, first + i))
              : BitsOfNumber(field.dtype, data, first + i);
    }
    hash = Hash({hash, HashContents({reinterpret_cast<char*>(words.data()),
                                     size * sizeof(uint64_t)})});
  }
  return hash;
}

}  // namespace pipeline::internal
