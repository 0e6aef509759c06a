// Hashes and random numbers that decide orders. Saved states depend on every
// bit of them, so none may change within a state format version.

#ifndef PIPELINE_BASE_RANDOM_H_
#define PIPELINE_BASE_RANDOM_H_

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>

namespace pipeline::internal {

inline constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

// SplitMix64's finaliser.
constexpr uint64_t Scramble(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

constexpr uint64_t Hash(std::initializer_list<uint64_t> words) {
  uint64_t hash = 0;
  for (const uint64_t word : words) hash = Scramble(hash + kGoldenRatio + word);
  return hash;
}

// FNV-1a, continuing from `hash`.
constexpr uint64_t HashBytes(std::string_view bytes, uint64_t hash = 0) {
  for (const char byte : bytes) {
    hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  }
  return Hash({hash, bytes.size()});
}

// The `counter`th number of the stream `key`, in [0, bound). Its bias is below
// bound / 2^64.
constexpr uint64_t RandomBelow(uint64_t key, uint64_t counter, uint64_t bound) {
  const __uint128_t bits = Scramble(key + (counter + 1) * kGoldenRatio);
  return static_cast<uint64_t>((bits * bound) >> 64);
}

// The numbers of one stream, in turn.
class Draws {
 public:
  explicit Draws(uint64_t key) : key_(key) {}

  uint64_t Below(uint64_t bound) {
    return RandomBelow(key_, counter_++, bound);
  }
  // In [0, 1).
  double Fraction() { return static_cast<double>(Below(kSteps)) / kSteps; }
  double Between(std::pair<double, double> range) {
    return range.first + (range.second - range.first) * Fraction();
  }
  // True with the chance `p`, which is from 0 to 1.
  bool Chance(double p) {
    return Below(kSteps) < static_cast<uint64_t>(p * kSteps);
  }

 private:
  static constexpr uint64_t kSteps = uint64_t{1} << 53;

  uint64_t key_;
  uint64_t counter_ = 0;
};

// Fisher and Yates's shuffle.
void Permute(auto& items, uint64_t key) {
  for (size_t i = 0; i < items.size(); ++i) {
    std::swap(items[i], items[i + RandomBelow(key, i, items.size() - i)]);
  }
}

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_RANDOM_H_
