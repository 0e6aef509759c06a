// Finite values that are used in place of "for ever".

#ifndef PIPELINE_BASE_FOREVER_H_
#define PIPELINE_BASE_FOREVER_H_

#include <chrono>
#include <cstdint>

namespace pipeline::internal {

// No time limit, without overflowing a clock.
inline constexpr std::chrono::hours kForever(24 * 365 * 100);

// After a random filter, a pass over the data can be empty by chance. This many
// in a row are taken to mean that all would be.
inline constexpr int64_t kMaxEmptyPasses = 100;

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_FOREVER_H_
