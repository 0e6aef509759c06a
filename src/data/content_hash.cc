#include "src/data/content_hash.h"

#include <isa-l/crc64.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "src/base/half.h"
#include "src/base/random.h"

namespace pipeline::internal {
namespace {

// A whole number has the bits of that integer.
uint64_t BitsOfReal(double value) {
  if (std::isnan(value)) return kGoldenRatio;
  if (std::abs(value) < 0x1p63 && value == std::trunc(value))
    return static_cast<int64_t>(value);
  return std::bit_cast<uint64_t>(value);
}

uint64_t BitsOfElement(const ColumnView& column, size_t row, size_t i) {
  if (IsString(column.field().dtype))
    return HashContents(column.value<std::string_view>(row, i));
  switch (column.field().dtype) {
    case DType::kInt8:
      return int64_t{column.value<int8_t>(row, i)};
    case DType::kInt16:
      return int64_t{column.value<int16_t>(row, i)};
    case DType::kInt32:
      return int64_t{column.value<int32_t>(row, i)};
    case DType::kUInt16:
      return column.value<uint16_t>(row, i);
    case DType::kUInt32:
      return column.value<uint32_t>(row, i);
    case DType::kInt64:
    case DType::kUInt64:
      return column.value<uint64_t>(row, i);
    case DType::kFloat16:
      return BitsOfReal(
          BitsAs<float>(FromFloat16Bits(column.value<uint16_t>(row, i))));
    case DType::kBFloat16:
      return BitsOfReal(
          BitsAs<float>(FromBFloat16Bits(column.value<uint16_t>(row, i))));
    case DType::kFloat32:
      return BitsOfReal(column.value<float>(row, i));
    case DType::kFloat64:
      return BitsOfReal(column.value<double>(row, i));
    default:
      return column.value<uint8_t>(row, i);
  }
}

}  // namespace

uint64_t HashContents(std::string_view bytes) {
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  return Hash({crc64_ecma_refl(0, data, bytes.size()), bytes.size()});
}

uint64_t HashValue(const ColumnView& column, size_t row) {
  if (IsScalarString(column.field())) return HashContents(column.bytes(row));
  const size_t count = column.size(row);
  std::array<uint64_t, 512> words{};
  uint64_t hash = count;
  for (size_t first = 0; first < count; first += words.size()) {
    const size_t size = std::min(words.size(), count - first);
    for (size_t i = 0; i < size; ++i)
      words[i] = BitsOfElement(column, row, first + i);
    hash = Hash({hash, HashContents({reinterpret_cast<char*>(words.data()),
                                     size * sizeof(uint64_t)})});
  }
  return hash;
}

}  // namespace pipeline::internal
