// Highway compiles this file once per target. No product is fused with a sum.
//
// A "row" is one vector: the same sample, bin or band of several frames.

#include "kernels/log_mel.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <memory>
#include <numbers>
#include <utility>

#include "kernels/simd_targets.h"
#include "src/base/system/process.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/log_mel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/fft_inl.h"

HWY_BEFORE_NAMESPACE();
namespace pipeline::internal::HWY_NAMESPACE {
namespace {

// out[column][line] = in[line][column].
void Transpose(const float* in, int64_t in_stride, int64_t lines,
               int64_t columns, float* out, int64_t out_stride) {
  // Highway's portable target has no vectors to shuffle.
  using Four = float __attribute__((vector_size(16)));
  const int64_t whole_lines = lines / 4 * 4;
  const int64_t whole_columns = columns / 4 * 4;
  for (int64_t y = 0; y < whole_lines; y += 4) {
    for (int64_t x = 0; x < whole_columns; x += 4) {
      const auto load = [&](int64_t i) {
        Four four;
        std::memcpy(&four, in + (y + i) * in_stride + x, sizeof(four));
        return four;
      };
      const auto store = [&](int64_t i, Four four) {
        std::memcpy(out + (x + i) * out_stride + y, &four, sizeof(four));
      };
      const Four a = __builtin_shufflevector(load(0), load(1), 0, 4, 1, 5);
      const Four b = __builtin_shufflevector(load(0), load(1), 2, 6, 3, 7);
      const Four c = __builtin_shufflevector(load(2), load(3), 0, 4, 1, 5);
      const Four d = __builtin_shufflevector(load(2), load(3), 2, 6, 3, 7);
      store(0, __builtin_shufflevector(a, c, 0, 1, 4, 5));
      store(1, __builtin_shufflevector(a, c, 2, 3, 6, 7));
      store(2, __builtin_shufflevector(b, d, 0, 1, 4, 5));
      store(3, __builtin_shufflevector(b, d, 2, 3, 6, 7));
    }
  }
  for (int64_t y = 0; y < lines; ++y) {
    for (int64_t x = y < whole_lines ? whole_columns : 0; x < columns; ++x)
      out[x * out_stride + y] = in[y * in_stride + x];
  }
}

// Copies samples from `first` on. The padded signal is mirrored at its ends.
void CopySignal(const MelPlan& plan, const MelJob& job, int64_t first,
                int64_t count, float* out) {
  // Kaldi's mirror stands beside the last sample, and not on it.
  const int64_t beside = plan.settings.preset == MelPreset::kKaldi ? 1 : 0;
  const int64_t cycle =
      std::max<int64_t>(2 * (job.padded_count - 1 + beside), 1);
  for (int64_t i = 0; i < count;) {
    int64_t at = first + i;
    int64_t run = std::min(count - i, job.count - at);
    if (at < 0 || run <= 0) {
      run = 1;
      at = (at % cycle + cycle) % cycle;
      if (at >= job.padded_count) at = cycle - beside - at;
    }
    if (at >= 0 && at < job.count) {
      std::memcpy(out + i, job.samples + at * sizeof(float),
                  run * sizeof(float));
    } else {
      out[i] = 0;
    }
    i += run;
  }
}

// Makes rows of samples into the FFT's input, in place.
void ApplyWindow(const MelPlan& plan, float* rows) {
  const MelSettings& settings = plan.settings;
  const int64_t length = settings.win_length;
  const float* window = plan.window.data();
  Vector mean = Splat(0);
  if (settings.preset == MelPreset::kKaldi) {
    for (int64_t i = 0; i < length; ++i) mean = mean + LoadRow(rows, i);
    mean = mean / Splat(static_cast<float>(length));
  }
  const Vector emphasis = Splat(static_cast<float>(settings.preemphasis));
  Vector previous = LoadRow(rows, 0) - mean;
  for (int64_t i = 0; i < length; ++i) {
    const Vector sample = LoadRow(rows, i) - mean;
    StoreRow((sample - emphasis * previous) * Splat(window[i]), rows, i);
    previous = sample;
  }
  // Where the zeros are changes only the phases.
  std::fill(rows + length * kWidth, rows + settings.n_fft * kWidth, 0.0F);
}

// For positive and normal numbers.
HWY_INLINE Vector Logarithm(Vector x) {
  const hn::RebindToSigned<Floats> ints;
  constexpr int32_t kRootOfHalf = 0x3f3504f3;
  const auto bits = hn::BitCast(ints, x);
  const auto exponent = hn::ShiftRight<23>(bits - hn::Set(ints, kRootOfHalf));
  const Vector mantissa =
      hn::BitCast(Floats(), bits - hn::ShiftLeft<23>(exponent));
  const Vector s = (mantissa - Splat(1)) / (mantissa + Splat(1));
  const Vector square = s * s;
  Vector sum = Splat(2.0F / 9) * square + Splat(2.0F / 7);
  sum = (sum * square + Splat(2.0F / 5)) * square + Splat(2.0F / 3);
  return (sum * square + Splat(2)) * s +
         hn::ConvertTo(Floats(), exponent) * Splat(std::numbers::ln2_v<float>);
}

// Writes a row for each band. False if a value is not finite in one of the
// first `frames` lanes.
bool SumBands(const MelPlan& plan, const float* bins, int64_t frames,
              float* out) {
  const Vector floor = Splat(static_cast<float>(plan.settings.floor));
  Vector total = Splat(0);
  for (const MelPlan::Band& band : plan.bands) {
    Vector sum = Splat(0);
    int64_t bin = band.first_bin;
    for (const float weight : band.weights)
      sum = sum + LoadRow(bins, bin++) * Splat(weight);
    total = total + sum;
    StoreRow(Logarithm(hn::Max(sum, floor)), out, 0);
    out += kWidth;
  }
  const auto finite = total < Splat(std::numeric_limits<float>::infinity());
  return hn::AllFalse(Floats(),
                      hn::AndNot(finite, hn::FirstN(Floats(), frames)));
}

// Keeps 80 dB below the clip's peak, and makes each 40 dB one unit.
void ScaleForWhisper(float* values, int64_t count) {
  const Floats d;
  const int64_t whole = count / kWidth * kWidth;
  Vector peaks = Splat(std::numeric_limits<float>::lowest());
  for (int64_t i = 0; i < whole; i += kWidth)
    peaks = hn::Max(peaks, hn::LoadU(d, values + i));
  float peak = hn::GetLane(hn::MaxOfLanes(d, peaks));
  for (int64_t i = whole; i < count; ++i) peak = std::max(peak, values[i]);
  const float least = peak - 8 * std::numbers::ln10_v<float>;
  constexpr float kUnit = std::numbers::log10e_v<float> / 4;
  for (int64_t i = 0; i < whole; i += kWidth) {
    const Vector kept = hn::Max(hn::LoadU(d, values + i), Splat(least));
    hn::StoreU(kept * Splat(kUnit) + Splat(1), d, values + i);
  }
  for (int64_t i = whole; i < count; ++i)
    values[i] = std::max(values[i], least) * kUnit + 1;
}

// Fills the frames from `first` on with what silence gives.
void FillSilentFrames(const MelPlan& plan, const MelJob& job, int64_t first) {
  const int64_t bands = plan.settings.bands;
  const float silence =
      hn::GetLane(Logarithm(Splat(static_cast<float>(plan.settings.floor))));
  if (!job.transpose) {
    std::fill(job.out + first * bands, job.out + job.frames * bands, silence);
    return;
  }
  for (int64_t band = 0; band < bands; ++band)
    std::fill_n(job.out + band * job.frames + first, job.frames - first,
                silence);
}

bool ComputeFrames(const MelPlan& plan, const MelJob& job,
                   std::vector<float>& scratch) {
  const MelSettings& settings = plan.settings;
  const int64_t hop = settings.hop_length;
  const int64_t bands = settings.bands;
  const int64_t floats = std::max(2 * plan.points, bands) * kWidth;
  const int64_t reach = (kWidth - 1) * hop + settings.win_length;
  scratch.resize(2 * floats + reach + kWidth);
  void* aligned = scratch.data();
  size_t room = scratch.size() * sizeof(float);
  auto* const rows =
      static_cast<float*>(std::align(sizeof(float) * kWidth, 1, aligned, room));
  float* const spare = rows + floats;
  float* const signal = spare + floats;

  // A window that begins after the samples has none, even in its mirror image.
  const int64_t sounding =
      std::clamp<int64_t>((job.count - plan.start) / hop + 2, 0, job.frames);
  for (int64_t first = 0; first < sounding; first += kWidth) {
    const int64_t frames = std::min(kWidth, sounding - first);
    CopySignal(plan, job, plan.start + first * hop, reach, signal);
    Transpose(signal, hop, kWidth, settings.win_length, rows, kWidth);
    ApplyWindow(plan, rows);
    float* const bins = PowerSpectrum(plan, rows, spare);
    if (settings.power == 1) {
      for (int64_t i = 0; i <= settings.n_fft / 2; ++i)
        StoreRow(hn::Sqrt(LoadRow(bins, i)), bins, i);
    }
    float* const logs = bins == rows ? spare : rows;
    if (!SumBands(plan, bins, frames, logs)) return false;
    if (!job.transpose) {
      Transpose(logs, kWidth, bands, frames, job.out + first * bands, bands);
      continue;
    }
    for (int64_t band = 0; band < bands; ++band)
      std::copy_n(logs + band * kWidth, frames,
                  job.out + band * job.frames + first);
  }
  FillSilentFrames(plan, job, sounding);
  if (settings.preset == MelPreset::kWhisper)
    ScaleForWhisper(job.out, job.frames * bands);
  return true;
}

}  // namespace
}  // namespace pipeline::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE

namespace pipeline::internal {

bool ComputeLogMel(const MelPlan& plan, const MelJob& job,
                   std::vector<float>& scratch) {
  return PIPELINE_CHOOSE_TARGET(ComputeFrames, SimdLevel())(plan, job, scratch);
}

}  // namespace pipeline::internal

#endif  // HWY_ONCE
