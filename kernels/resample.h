// Changes the sample rate of one channel, with a Kaiser-windowed sinc.
//
// It is flat up to 90% of the lower rate's Nyquist frequency, and about 100 dB
// down from that frequency on. Output n lies at input n * down / up, with no
// delay, and the signal is 0 beyond its ends.
//
// An output's bits depend only on the inputs within its reach: not on the CPU,
// nor on which other outputs are asked for.

#ifndef PIPELINE_KERNELS_RESAMPLE_H_
#define PIPELINE_KERNELS_RESAMPLE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "src/data/buffer_pool.h"

namespace pipeline::internal {

// The filter's length grows with the ratio of the two rates.
inline constexpr int64_t kMaxResampleRatio = 4096;

struct ResampleFilter {
  // How many sums are kept side by side, whatever a vector's width is.
  static constexpr int64_t kLanes = 16;

  ResampleFilter(int64_t from_rate, int64_t to_rate);

  // The input at or just before an output.
  int64_t InputOf(int64_t output) const {
    return static_cast<int64_t>(__int128_t{output} * down / up);
  }
  // How many outputs a signal of that length has.
  int64_t OutputCount(int64_t inputs) const {
    return static_cast<int64_t>((__int128_t{inputs} * up + down - 1) / down);
  }

  int64_t up;  // The ratio of the rates, in its lowest terms.
  int64_t down;
  int64_t reach;  // No output needs an input further than this from InputOf().

  // The weights have one of two forms. In both, the first of `taps` is for the
  // input `reach - 1` before InputOf().
  //
  // Usually the outputs' places among the inputs soon repeat, after `period`.
  // Then each group of kLanes outputs in a period has [taps][kLanes] weights,
  // for the inputs that any of them needs.
  int64_t period = 0;
  // If not, they are [phases + 1][taps], for places evenly spread from one
  // input to the next, and outputs are interpolated between two of those.
  int64_t phases = 0;
  int64_t taps = 0;
  Buffer weights;  // Floats.
};

// Some consecutive samples of a signal.
template <typename Float>
struct SignalPart {
  std::span<Float> samples;
  int64_t first = 0;  // The index of the first in the signal.
};

// Takes all inputs that are not in `in` for 0.
void Resample(const ResampleFilter& filter, SignalPart<const float> in,
              SignalPart<float> out, std::vector<float>& scratch);

// The mean of each frame's channels.
void MixChannels(const float* in, int64_t frames, int64_t channels, float* out);

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_RESAMPLE_H_
