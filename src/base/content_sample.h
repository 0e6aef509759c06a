// A state records a sample of a file's contents: a 16-bit hash of each of three
// spots, packed into one number.

#ifndef PIPELINE_BASE_CONTENT_SAMPLE_H_
#define PIPELINE_BASE_CONTENT_SAMPLE_H_

#include <array>
#include <cstdint>
#include <optional>

namespace pipeline::internal {

inline constexpr int64_t kSpotsPerSample = 3;
inline constexpr int kBitsPerSpot = 16;
inline constexpr int64_t kSpotMask = (1 << kBitsPerSpot) - 1;

// A spot that could not be read gets 0.
inline int64_t PackSample(
    const std::array<std::optional<uint64_t>, kSpotsPerSample>& hashes) {
  int64_t sample = 0;
  for (const std::optional<uint64_t>& hash : hashes) {
    sample = sample << kBitsPerSpot |
             (hash ? 1 + static_cast<int64_t>(*hash % kSpotMask) : 0);
  }
  return sample;
}

// One spot may differ, so that a run can go on after damage has been mended.
inline bool IsOtherContent(int64_t saved, int64_t now) {
  int differing = 0;
  for (int64_t spot = 0; spot < kSpotsPerSample; ++spot) {
    const int64_t was = saved >> (spot * kBitsPerSpot) & kSpotMask;
    const int64_t is = now >> (spot * kBitsPerSpot) & kSpotMask;
    differing += was != 0 && is != 0 && was != is ? 1 : 0;
  }
  return differing > 1;
}

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_CONTENT_SAMPLE_H_
