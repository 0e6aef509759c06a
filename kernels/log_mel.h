// Log-mel spectrograms. Each lane of a vector works on a frame of its own, so
// the bits are the same at every width.

#ifndef PIPELINE_KERNELS_LOG_MEL_H_
#define PIPELINE_KERNELS_LOG_MEL_H_

#include <complex>
#include <cstdint>
#include <vector>

#include "pipeline/audio.h"

namespace pipeline::internal {

// As in LogMelOptions, with nothing left out. The preset decides the rest:
//
//   kWhisper  has one frame less, and scales its logarithms.
//   kKaldi    takes each frame's mean away, has symmetric windows, and puts
//             them at the start of the FFT.
struct MelSettings {
  MelPreset preset;
  int64_t rate;
  int64_t bands;
  int64_t n_fft;
  int64_t win_length;
  int64_t hop_length;
  MelWindow window;
  bool center;
  double f_min;
  double f_max;
  MelScale mel_scale;
  bool equal_area;
  int64_t power;
  double preemphasis;
  double scale;
  double floor;
};

// A pass of the FFT takes time in proportion to its prime factor.
inline constexpr int64_t kMaxFftFactor = 127;

// The factors into which an FFT of that many points is split.
std::vector<int64_t> FftRadices(int64_t points);

// The tables for some settings.
struct MelPlan {
  explicit MelPlan(const MelSettings& given);

  int64_t FrameCount(int64_t samples) const;
  // The shortest signal that has so many frames of its own.
  int64_t SampleCount(int64_t frames) const;

  struct Band {
    int64_t first_bin = 0;
    std::vector<float> weights{};
  };

  MelSettings settings;
  int64_t start = 0;  // The sample at which the first frame's window begins.
  std::vector<float> window;  // With the scale.
  // Of the complex FFT. If n_fft is even, each point is two samples.
  int64_t points;
  std::vector<int64_t> radices;
  std::vector<std::complex<float>> roots;  // exp(-2 pi i k / n_fft).
  std::vector<Band> bands;
};

struct MelJob {
  const char* samples;  // Floats, perhaps unaligned.
  int64_t count;
  int64_t padded_count;  // With the silence after them.
  int64_t frames;
  bool transpose;
  float* out;  // Frames by bands, unless it is transposed.
};

// False if a sample is not finite, or so large that its energy is not.
bool ComputeLogMel(const MelPlan& plan, const MelJob& job,
                   std::vector<float>& scratch);

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_LOG_MEL_H_
