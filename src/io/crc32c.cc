#include "src/io/crc32c.h"

#include <isa-l/crc.h>

#include <algorithm>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace pipeline::internal {
namespace {

#ifdef __x86_64__
// ISA-L's set-up costs more than it saves on a few hundred bytes.
constexpr size_t kShort = 512;

[[gnu::target("sse4.2")]] uint32_t ShortCrc(std::string_view bytes) {
  uint64_t wide = UINT32_MAX;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data(), 8);
    wide = _mm_crc32_u64(wide, word);
  }
  auto crc = static_cast<uint32_t>(wide);
  for (const char byte : bytes) crc = _mm_crc32_u8(crc, byte);
  return ~crc;
}
#endif

}  // namespace

uint32_t Crc32c(std::string_view bytes, Simd simd) {
#ifdef __x86_64__
  if (simd != Simd::kPortable && bytes.size() < kShort) return ShortCrc(bytes);
#endif
  return ExtendCrc32c(0, bytes, simd);
}

uint32_t ExtendCrc32c(uint32_t crc, std::string_view bytes,
                      [[maybe_unused]] Simd simd) {
  auto* update = crc32_iscsi;  // Picks the CPU's instructions by itself.
#ifdef __x86_64__
  if (simd == Simd::kPortable) update = crc32_iscsi_base;
#endif
  crc = ~crc;
  while (!bytes.empty()) {
    const size_t size = std::min<size_t>(bytes.size(), 1 << 30);
    auto* data = reinterpret_cast<uint8_t*>(const_cast<char*>(bytes.data()));
    crc = update(data, static_cast<int>(size), crc);
    bytes.remove_prefix(size);
  }
  return ~crc;
}

}  // namespace pipeline::internal
