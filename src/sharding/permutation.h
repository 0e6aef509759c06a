// A random permutation that takes constant memory: a Feistel network, applied
// again until the result is in range. Saved states depend on every bit of it.

#ifndef PIPELINE_SHARDING_PERMUTATION_H_
#define PIPELINE_SHARDING_PERMUTATION_H_

#include <algorithm>
#include <bit>
#include <cstdint>

#include "src/base/random.h"

namespace pipeline::internal {

class Permutation {
 public:
  // Very narrow halves would mix badly.
  Permutation(uint64_t size, uint64_t key)
      : size_(size),
        key_(key),
        half_bits_(std::max<int>(4, (std::bit_width(size) + 1) / 2)) {}

  // `index` must be less than the size.
  uint64_t operator()(uint64_t index) const {
    do {
      index = Encipher(index);
    } while (index >= size_);
    return index;
  }

 private:
  uint64_t Encipher(uint64_t value) const {
    constexpr uint64_t kRounds = 6;
    const uint64_t mask = (uint64_t{1} << half_bits_) - 1;
    uint64_t left = value >> half_bits_;
    uint64_t right = value & mask;
    for (uint64_t round = 0; round < kRounds; ++round) {
      const uint64_t noise =
          Scramble(key_ + (right * kRounds + round + 1) * kGoldenRatio);
      left ^= noise & mask;
      std::swap(left, right);
    }
    return left << half_bits_ | right;
  }

  uint64_t size_;
  uint64_t key_;
  int half_bits_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_SHARDING_PERMUTATION_H_
