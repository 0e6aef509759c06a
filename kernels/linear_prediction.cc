// It uses the compiler's vectors and not Highway's, since the transposition is
// written for eight lanes.

#include "kernels/linear_prediction.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "src/base/system/process.h"

namespace pipeline::internal {
namespace {

using Unsigned8 = uint32_t __attribute__((vector_size(32)));
using Signed8 = int32_t __attribute__((vector_size(32)));
using Float8 = float __attribute__((vector_size(32)));
using BlockLanes = std::array<const PredictedBlock*, kPredictionLanes>;

// Blocks up to this order share vectors. Encoders seldom go beyond it.
constexpr int kMaxLaneOrder = 12;
// The samples before this one are restored singly, since orders differ.
constexpr int64_t kFirstInLanes = 16;

template <int kOrder>
void RestoreOfOrder(const PredictedBlock& block, int64_t end) {
  const Predictor predictor = block.predictor;
  int32_t* samples = block.samples;
  const int order = kOrder > 0 ? kOrder : predictor.order;
  for (int64_t i = order; i < end; ++i) {
    int64_t sum = 0;
#pragma GCC unroll 12
    for (int k = order - 1; k >= 0; --k)
      sum += int64_t{predictor.weights[k]} * samples[i - 1 - k];
    samples[i] = static_cast<int32_t>(samples[i] + (sum >> predictor.shift));
  }
}

template <int kOrder = kMaxLaneOrder>
void RestoreSingly(const PredictedBlock& block, int64_t end) {
  if constexpr (kOrder > 0) {
    if (block.predictor.order != kOrder)
      return RestoreSingly<kOrder - 1>(block, end);
  }
  RestoreOfOrder<kOrder>(block, end);
}

// Whether its sums fit in 32 bits.
bool FitsLane(const PredictedBlock& block) {
  const Predictor& predictor = block.predictor;
  int64_t total = 0;
  for (const int32_t weight : predictor.weights) total += std::abs(weight);
  return predictor.order <= kMaxLaneOrder && block.count > kFirstInLanes &&
         total << (predictor.sample_bits - 1) <= INT32_MAX;
}

[[gnu::always_inline]] inline void TransposeLanes(Unsigned8* rows) {
  Unsigned8 a[8];
  Unsigned8 b[8];
#pragma GCC unroll 4
  for (int i = 0; i < 8; i += 2) {
    a[i] =
        __builtin_shufflevector(rows[i], rows[i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
    a[i + 1] = __builtin_shufflevector(rows[i], rows[i + 1], 2, 10, 3, 11, 6,
                                       14, 7, 15);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    const int x = i / 2 * 4 + i % 2;
    b[2 * i] =
        __builtin_shufflevector(a[x], a[x + 2], 0, 1, 8, 9, 4, 5, 12, 13);
    b[2 * i + 1] =
        __builtin_shufflevector(a[x], a[x + 2], 2, 3, 10, 11, 6, 7, 14, 15);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    rows[i] = __builtin_shufflevector(b[i], b[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
    rows[i + 4] =
        __builtin_shufflevector(b[i], b[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
  }
}

// A block may fill several lanes, which then write the same samples.
template <int kOrder>
[[gnu::always_inline]] inline void RestoreLanesOfOrder(
    const BlockLanes& blocks) {
  Unsigned8 weights[kOrder] = {};
  Unsigned8 rows[kOrder + 8] = {};  // The latest samples, and then the next.
  Signed8 shifts = {};
  std::array<int32_t*, kPredictionLanes> samples{};
  int64_t end = 0;
  for (int lane = 0; lane < 8; ++lane) {
    const PredictedBlock& block = *blocks[lane];
    for (int k = 0; k < kOrder; ++k) {
      weights[k][lane] = block.predictor.weights[kOrder - 1 - k];
      rows[k][lane] = block.samples[kFirstInLanes - kOrder + k];
    }
    shifts[lane] = block.predictor.shift;
    samples[lane] = block.samples;
    end = std::max(end, block.count);
  }
  for (int64_t at = kFirstInLanes; at < end; at += 8) {
    Unsigned8 tile[8];
#pragma GCC unroll 8
    for (int lane = 0; lane < 8; ++lane)
      std::memcpy(&tile[lane], samples[lane] + at, sizeof(Unsigned8));
    TransposeLanes(tile);
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      Unsigned8 sum = {};
#pragma GCC unroll 12
      for (int k = 0; k < kOrder; ++k) sum += weights[k] * rows[i + k];
      tile[i] += __builtin_convertvector(
          __builtin_convertvector(sum, Signed8) >> shifts, Unsigned8);
      rows[kOrder + i] = tile[i];
    }
#pragma GCC unroll 12
    for (int k = 0; k < kOrder; ++k) rows[k] = rows[k + 8];
    TransposeLanes(tile);
#pragma GCC unroll 8
    for (int lane = 0; lane < 8; ++lane)
      std::memcpy(samples[lane] + at, &tile[lane], sizeof(Unsigned8));
  }
}

#if defined(__x86_64__)
[[gnu::target("avx2")]]
#endif
void RestoreLanes(const BlockLanes& blocks) {
  bool is_short = true;
  for (const PredictedBlock* block : blocks)
    is_short = is_short && block->predictor.order <= 8;
  if (is_short) return RestoreLanesOfOrder<8>(blocks);
  RestoreLanesOfOrder<kMaxLaneOrder>(blocks);
}

}  // namespace

void RestoreSamples(std::span<const PredictedBlock> blocks) {
  const bool has_lanes = SimdLevel() != Simd::kPortable;
  BlockLanes lanes{};
  size_t filled = 0;
  for (const PredictedBlock& block : blocks) {
    if (block.predictor.order == 0) continue;
    const bool in_lane = has_lanes && FitsLane(block);
    RestoreSingly(block, in_lane ? kFirstInLanes : block.count);
    if (!in_lane) continue;
    std::fill(lanes.begin() + filled, lanes.end(), &block);
    filled = (filled + 1) % lanes.size();
    if (filled == 0) RestoreLanes(lanes);
  }
  if (filled > 0) RestoreLanes(lanes);
}

void ScaleSamples(const int32_t* in, int64_t count, float scale, float* out,
                  int64_t stride) {
  int64_t i = 0;
  for (; stride == 1 && i + 8 <= count; i += 8) {
    Signed8 samples;
    std::memcpy(&samples, in + i, sizeof(samples));
    const Float8 scaled = __builtin_convertvector(samples, Float8) * scale;
    std::memcpy(out + i, &scaled, sizeof(scaled));
  }
  for (; i < count; ++i) out[i * stride] = static_cast<float>(in[i]) * scale;
}

}  // namespace pipeline::internal
