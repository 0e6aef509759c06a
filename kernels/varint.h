// Unpacks protobuf's packed varints, which is most of parsing token data.

#ifndef PIPELINE_KERNELS_VARINT_H_
#define PIPELINE_KERNELS_VARINT_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "src/core/process.h"

namespace pipeline::internal {

// The vector code writes this many values beyond the last.
inline constexpr size_t kVarintSlack = 16;

// Returns how many values it wrote. `out` needs room for packed.size() +
// kVarintSlack. Reads nothing outside `packed`. Throws InvalidArgument if a
// varint is cut short or too long.
size_t UnpackVarints(std::string_view packed, int64_t* out,
                     Simd simd = SimdLevel());

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_VARINT_H_
