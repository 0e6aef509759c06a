// Unpacks protobuf's packed varints, which is most of parsing token data.

#ifndef PIPELINE_KERNELS_VARINT_H_
#define PIPELINE_KERNELS_VARINT_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "src/base/system/process.h"

namespace pipeline::internal {

// The vector code writes this many values beyond the last.
inline constexpr size_t kVarintSlack = 16;

// Returns how many values it wrote. `out` needs room for packed.size() +
// kVarintSlack. Reads nothing outside `packed`. Throws InvalidArgument if a
// varint is cut short or too long.
size_t UnpackVarints(std::string_view packed, int64_t* out,
                     Simd simd = SimdLevel());

// False unless `packed` is exactly one varint.
inline bool UnpackLoneVarint(std::string_view packed, int64_t* out) {
  constexpr size_t kLongest = 10;
  if (packed.empty() || packed.size() > kLongest) return false;
  uint64_t value = static_cast<uint8_t>(packed.back());
  if (value >= 0x80) return false;
  for (size_t i = packed.size() - 1; i-- > 0;) {
    const auto byte = static_cast<uint8_t>(packed[i]);
    if (byte < 0x80) return false;
    value = value << 7 | (byte & 0x7fU);
  }
  *out = static_cast<int64_t>(value);
  return true;
}

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_VARINT_H_
