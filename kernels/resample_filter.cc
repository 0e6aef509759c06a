#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "kernels/resample.h"
#include "src/base/portable_math.h"

namespace pipeline::internal {
namespace {

// In samples of the lower rate.
constexpr int64_t kSincHalfWidth = 64;

// The weight of an input that is `distance` inputs from the output. `scale` is
// the lower rate over the input's.
float SincWeight(double distance, double scale) {
  constexpr double kCutoff = 0.95;  // Of the Nyquist frequency.
  constexpr double kBeta = 10;      // Of the Kaiser window.
  static const double kPeak = portable_math::BesselOfRoot(kBeta * kBeta);
  const double x = distance * scale;
  const double share = x / kSincHalfWidth;
  if (std::abs(share) >= 1) return 0;
  const double sinc =
      x == 0 ? kCutoff
             : portable_math::SinPi(kCutoff * x) / (std::numbers::pi * x);
  const double window =
      portable_math::BesselOfRoot(kBeta * kBeta * (1 - share * share)) / kPeak;
  return static_cast<float>(scale * sinc * window);
}

}  // namespace

ResampleFilter::ResampleFilter(int64_t from_rate, int64_t to_rate)
    : up(to_rate / std::gcd(from_rate, to_rate)),
      down(from_rate / std::gcd(from_rate, to_rate)),
      reach((kSincHalfWidth * std::max(up, down) + up - 1) / up) {
  constexpr int64_t kMaxPeriodicWeights = 1 << 18;
  // A period this long loses little by a last group that is not full.
  constexpr int64_t kLongPeriod = 128;
  // For each sample of the lower rate. Interpolating then errs by -106 dB.
  constexpr int64_t kPhases = 512;
  const auto ratio = [](int64_t a, int64_t b) {
    return static_cast<double>(a) / static_cast<double>(b);
  };
  const double scale = std::min(ratio(up, down), 1.0);
  const auto allocate = [this](int64_t count) {
    weights = AllocateBuffer(count * sizeof(float));
    return reinterpret_cast<float*>(weights.data);
  };

  period = up;
  while (period % kLanes != 0 && period < kLongPeriod) period += up;
  taps = 2 * reach + InputOf(kLanes - 1) + 1;
  const int64_t groups = (period + kLanes - 1) / kLanes;
  if (groups * taps * kLanes <= kMaxPeriodicWeights) {
    float* next = allocate(groups * taps * kLanes);
    for (int64_t output = 0; output < period; output += kLanes) {
      const int64_t first = InputOf(output) - reach + 1;
      for (int64_t input = first; input < first + taps; ++input) {
        for (int64_t n = output; n < output + kLanes; ++n)
          *next++ = SincWeight(ratio(input * up - n * down, up), scale);
      }
    }
    return;
  }

  period = 0;
  phases = static_cast<int64_t>(std::ceil(kPhases * scale));
  taps = (2 * reach + kLanes - 1) / kLanes * kLanes;
  float* next = allocate((phases + 1) * taps);
  for (int64_t phase = 0; phase <= phases; ++phase) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      *next++ =
          SincWeight(ratio((tap - reach + 1) * phases - phase, phases), scale);
    }
  }
}

void MixChannels(const float* in, int64_t frames, int64_t channels,
                 float* out) {
  if (channels == 2) {
    for (int64_t i = 0; i < frames; ++i)
      out[i] = (in[2 * i] + in[2 * i + 1]) * 0.5F;
    return;
  }
  for (int64_t i = 0; i < frames; ++i, in += channels)
    out[i] = std::accumulate(in + 1, in + channels, in[0]) / channels;
}

}  // namespace pipeline::internal
