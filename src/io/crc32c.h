// The checksum of TFRecord files.

#ifndef PIPELINE_IO_CRC32C_H_
#define PIPELINE_IO_CRC32C_H_

#include <cstdint>
#include <string_view>

#include "src/base/system/process.h"

namespace pipeline::internal {

uint32_t Crc32c(std::string_view bytes, Simd simd = SimdLevel());

// The sum of bytes whose first part had the sum `crc`.
uint32_t ExtendCrc32c(uint32_t crc, std::string_view bytes,
                      Simd simd = SimdLevel());

// As it is stored: rotated, so that data that holds checksums sums well.
inline uint32_t MaskedCrc32c(std::string_view bytes, Simd simd = SimdLevel()) {
  const uint32_t crc = Crc32c(bytes, simd);
  return ((crc >> 15) | (crc << 17)) + 0xa282ead8;
}

}  // namespace pipeline::internal

#endif  // PIPELINE_IO_CRC32C_H_
