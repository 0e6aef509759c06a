// Draws from the Beta distribution, with the same bits on every CPU.

#ifndef PIPELINE_BASE_BETA_H_
#define PIPELINE_BASE_BETA_H_

#include <cstdint>

namespace pipeline::internal {

// The range of `alpha` in which the draws are accurate.
inline constexpr double kMinBetaAlpha = 1e-6;
inline constexpr double kMaxBetaAlpha = 1e6;

// A number from Beta(alpha, alpha). It uses up the stream `key` of
// RandomBelow().
double RandomBeta(uint64_t key, double alpha);

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_BETA_H_
