// Software prefetching. Sorted or packed rows are scattered over a window
// larger than the cache, and each is too short for the CPU's own prefetcher.

#ifndef PIPELINE_KERNELS_PREFETCH_H_
#define PIPELINE_KERNELS_PREFETCH_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

namespace pipeline::internal {

// Keeps some kilobytes ahead of a loop that reads `bytes_of(0)`, `bytes_of(1)`
// and so on.
template <typename BytesOf>
class Prefetcher {
 public:
  Prefetcher(size_t count, BytesOf bytes_of)
      : count_(count), bytes_of_(std::move(bytes_of)) {}

  // Call it before reading each row.
  void Reading(size_t row) {
    for (wanted_ += Cost(bytes_of_(row)); wanted_ > 0 && next_ < count_;) {
      const std::string_view bytes = bytes_of_(next_++);
      const int64_t size = std::min(std::ssize(bytes), kMaxPerRow);
      for (int64_t at = 0; at < size; at += kLine) Fetch(bytes.data() + at);
      if (size > 0) Fetch(bytes.data() + size - 1);
      wanted_ -= Cost(bytes);
    }
  }

 private:
  static constexpr int64_t kLine = 64;
  static constexpr int64_t kPrefetchBytes = 16 << 10;
  static constexpr int64_t kMaxPerRow = 4096;

  static int64_t Cost(std::string_view bytes) {
    return std::min(std::ssize(bytes), kMaxPerRow) + kLine;
  }
  static void Fetch(const char* address) { __builtin_prefetch(address, 0, 2); }

  size_t count_;
  BytesOf bytes_of_;
  size_t next_ = 0;
  int64_t wanted_ =
      kPrefetchBytes;  // Bytes to fetch before the next row is read.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_PREFETCH_H_
