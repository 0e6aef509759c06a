// Undoes the linear prediction of lossless audio.
//
// Each sample needs the ones before it, so one block cannot use vectors. Here
// each lane works on a block of its own.

#ifndef PIPELINE_KERNELS_LINEAR_PREDICTION_H_
#define PIPELINE_KERNELS_LINEAR_PREDICTION_H_

#include <array>
#include <cstdint>
#include <span>

namespace pipeline::internal {

// A sample is its residual, plus the sum of weights[i] times the sample i + 1
// before it, shifted right. The first `order` samples are as they are.
struct Predictor {
  static constexpr int kMaxOrder = 32;

  int order = 0;
  int shift = 0;
  int sample_bits = 0;  // With the sign.
  std::array<int32_t, kMaxOrder> weights{};
};

// How many blocks are worth restoring at once.
inline constexpr int64_t kPredictionLanes = 8;

struct PredictedBlock {
  Predictor predictor;
  int32_t* samples;
  int64_t count;
};

// Makes the blocks' residuals into samples, in place. Each block needs room for
// the longest one's count, rounded up to a multiple of kPredictionLanes.
// Numbers that overflow wrap around.
void RestoreSamples(std::span<const PredictedBlock> blocks);

// out[i * stride] = in[i] * scale.
void ScaleSamples(const int32_t* in, int64_t count, float scale, float* out,
                  int64_t stride);

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_LINEAR_PREDICTION_H_
