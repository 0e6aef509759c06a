// Non-temporal stores, which bypass the cache. An ordinary store first reads
// its line from memory, which is wasted on a batch too large to stay cached.

#ifndef PIPELINE_KERNELS_STREAM_COPY_H_
#define PIPELINE_KERNELS_STREAM_COPY_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace pipeline::internal {

inline constexpr size_t kMinStreamedBytes = size_t{8} << 20;
inline constexpr size_t kMinStreamedRun = 1024;
inline constexpr size_t kStreamedLine = 64;

// Such writes are not ordered with others until this is destroyed.
class StreamedWrites {
 public:
  StreamedWrites() = default;
  StreamedWrites(const StreamedWrites&) = delete;
  StreamedWrites& operator=(const StreamedWrites&) = delete;
  ~StreamedWrites() {  // NOLINT(modernize-use-equals-default)
#ifdef __x86_64__
    _mm_sfence();
#endif
  }
};

// As memcpy().
inline void StreamCopy(char* to, const char* from, size_t bytes) {
  size_t done = 0;
#ifdef __x86_64__
  constexpr size_t kPrefetchBytes = 1024;
  if (bytes >= kMinStreamedRun) {
    done = -reinterpret_cast<uintptr_t>(to) % kStreamedLine;
    std::memcpy(to, from, done);
    for (; done + kStreamedLine <= bytes; done += kStreamedLine) {
      __builtin_prefetch(from + std::min(done + kPrefetchBytes, bytes));
      const auto* in = reinterpret_cast<const __m128i*>(from + done);
      auto* out = reinterpret_cast<__m128i*>(to + done);
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i)
        _mm_stream_si128(out + i, _mm_loadu_si128(in + i));
    }
  }
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

// As memset().
inline void StreamFill(char* to, char byte, size_t bytes) {
  size_t done = 0;
#ifdef __x86_64__
  if (bytes >= kMinStreamedRun) {
    done = -reinterpret_cast<uintptr_t>(to) % kStreamedLine;
    std::memset(to, byte, done);
    for (; done + kStreamedLine <= bytes; done += kStreamedLine) {
      auto* out = reinterpret_cast<__m128i*>(to + done);
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i)
        _mm_stream_si128(out + i, _mm_set1_epi8(byte));
    }
  }
#endif
  std::memset(to + done, byte, bytes - done);
}

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_STREAM_COPY_H_
