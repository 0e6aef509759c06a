#include "kernels/varint.h"

#include <array>
#include <bit>
#include <cstring>
#include <protozero/varint.hpp>

#include "src/base/wire.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace pipeline::internal {
namespace {

// Unpacks the varints that begin before `stop`.
void UnpackPortable(const char*& in, const char* stop, const char* end,
                    int64_t*& out) {
  try {
    while (in < stop) {
      *out++ = static_cast<int64_t>(protozero::decode_varint(&in, end));
    }
  } catch (const protozero::exception&) {
    FailWire("a varint does not end");
  }
}

#ifdef __x86_64__

// Both vector paths take 64 bytes at a time. `stops` has a bit for each byte
// that ends a varint, and `used` counts the bytes up to the last such.
struct Chunk {
  uint64_t stops;
  int used;
  int count;

  explicit Chunk(uint64_t stop_bits)
      : stops(stop_bits),
        used(std::bit_width(stop_bits)),
        count(std::popcount(stop_bits)) {}

  // Whether every varint is at most four bytes, which covers 2^28 token ids.
  bool IsShort() const {
    if (stops == 0) return false;
    const uint64_t more = ~stops & (~uint64_t{0} >> (64 - used));
    const uint64_t two = more & (more >> 1);
    return (two & (two >> 2)) == 0;
  }
};

uint64_t FirstBits(ptrdiff_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

void UnpackLong(const Chunk& chunk, const char*& in, const char* end,
                int64_t*& out) {
  UnpackPortable(in, in + std::max(chunk.used, 1), end, out);
}

[[gnu::target("avx2,bmi,bmi2,popcnt,lzcnt")]] int64_t* UnpackAvx2(
    const char* in, const char* end, int64_t* out) {
  std::array<char, 96> tail{};
  while (in < end) {
    const char* bytes = in;
    if (end - in < 68) {  // The last word is read from beyond byte 64.
      std::memcpy(tail.data(), in, end - in);
      bytes = tail.data();
    }
    const auto* vectors = reinterpret_cast<const __m256i*>(bytes);
    const uint32_t low = _mm256_movemask_epi8(_mm256_loadu_si256(vectors));
    const uint32_t high = _mm256_movemask_epi8(_mm256_loadu_si256(vectors + 1));
    const Chunk chunk(~(uint64_t{high} << 32 | low) & FirstBits(end - in));
    if (!chunk.IsShort()) {
      UnpackLong(chunk, in, end, out);
      continue;
    }
    uint64_t starts = chunk.stops << 1 | 1;
    for (int done = 0; done < chunk.count; done += 8) {
      std::array<int32_t, 8> words;  // NOLINT: each is set below.
#pragma GCC unroll 8
      for (int32_t& word : words) {
        std::memcpy(&word, bytes + _tzcnt_u64(starts), 4);
        starts = _blsr_u64(starts);
      }
      __m256i v = _mm256_setr_epi32(words[0], words[1], words[2], words[3],
                                    words[4], words[5], words[6], words[7]);
      // Keep the bytes up to the first stop, and close the gaps between them.
      const __m256i stop = _mm256_andnot_si256(v, _mm256_set1_epi8(-128));
      const __m256i keep =
          _mm256_xor_si256(stop, _mm256_sub_epi32(stop, _mm256_set1_epi32(1)));
      v = _mm256_and_si256(_mm256_and_si256(v, keep), _mm256_set1_epi8(0x7f));
      v = _mm256_maddubs_epi16(_mm256_set1_epi16(-0x7fff), v);  // 1 and 128.
      v = _mm256_madd_epi16(v, _mm256_set1_epi32(0x40000001));  // 1 and 2^14.
      auto* to = reinterpret_cast<__m256i*>(out + done);
      _mm256_storeu_si256(to, _mm256_cvtepu32_epi64(_mm256_castsi256_si128(v)));
      _mm256_storeu_si256(
          to + 1, _mm256_cvtepu32_epi64(_mm256_extracti128_si256(v, 1)));
    }
    in += chunk.used;
    out += chunk.count;
  }
  return out;
}

// Byte i is i / divisor.
constexpr std::array<char, 64> Ramp(int divisor) {
  std::array<char, 64> ramp{};
  for (int i = 0; i < 64; ++i) ramp[i] = static_cast<char>(i / divisor);
  return ramp;
}

// The zero-masking forms with a full mask avoid GCC 12's false warnings about
// the plain ones.
[[gnu::target("avx512bw,avx512vbmi,avx512vbmi2,popcnt,lzcnt")]] int64_t*
UnpackAvx512(const char* in, const char* end, int64_t* out) {
  static constexpr std::array<char, 64> kIndex = Ramp(1);
  static constexpr std::array<char, 64> kLane = Ramp(4);
  constexpr uint64_t kAll = ~uint64_t{0};
  const __m512i index = _mm512_loadu_si512(kIndex.data());
  const __m512i low_half = _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7);
  const __m512i high_half = _mm512_setr_epi64(8, 9, 10, 11, 12, 13, 14, 15);
  while (in < end) {
    const uint64_t present = FirstBits(end - in);
    const __m512i bytes = _mm512_maskz_loadu_epi8(present, in);
    const Chunk chunk(~_mm512_movepi8_mask(bytes) & present);
    if (!chunk.IsShort()) {
      UnpackLong(chunk, in, end, out);
      continue;
    }
    const __m512i starts =
        _mm512_mask_compress_epi8(index, chunk.stops << 1 | 1, index);
    __m512i lane = _mm512_loadu_si512(kLane.data());
    for (int done = 0; done < chunk.count; done += 16) {
      const __m512i from =
          _mm512_add_epi8(_mm512_maskz_permutexvar_epi8(kAll, lane, starts),
                          _mm512_set1_epi32(0x03020100));
      __m512i v = _mm512_maskz_permutexvar_epi8(kAll, from, bytes);
      // As in UnpackAvx2().
      const __m512i stop = ~v & _mm512_set1_epi8(-128);
      const __m512i keep = stop ^ _mm512_sub_epi32(stop, _mm512_set1_epi32(1));
      v = v & keep & _mm512_set1_epi8(0x7f);
      v = _mm512_maddubs_epi16(_mm512_set1_epi16(-0x7fff), v);
      v = _mm512_madd_epi16(v, _mm512_set1_epi32(0x40000001));
      _mm512_storeu_si512(out + done,
                          _mm512_maskz_permutexvar_epi32(0x5555, low_half, v));
      _mm512_storeu_si512(out + done + 8,
                          _mm512_maskz_permutexvar_epi32(0x5555, high_half, v));
      lane = _mm512_add_epi8(lane, _mm512_set1_epi8(16));
    }
    in += chunk.used;
    out += chunk.count;
  }
  return out;
}

#endif  // __x86_64__

}  // namespace

size_t UnpackVarints(std::string_view packed, int64_t* out,
                     [[maybe_unused]] Simd simd) {
  const char* in = packed.data();
  const char* end = in + packed.size();
#ifdef __x86_64__
  if (packed.size() > 8) {  // A lone label is quicker without vectors.
    if (simd == Simd::kAvx512) return UnpackAvx512(in, end, out) - out;
    if (simd == Simd::kAvx2) return UnpackAvx2(in, end, out) - out;
  }
#endif
  int64_t* next = out;
  UnpackPortable(in, end, end, next);
  return next - out;
}

}  // namespace pipeline::internal
