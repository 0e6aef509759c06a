// Highway compiles this file once per target. No product is fused with a sum,
// and sums have the same order at every width.

#include "kernels/resample.h"

#include <algorithm>
#include <array>

#include "kernels/simd_targets.h"
#include "src/base/system/process.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/resample.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pipeline::internal::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr int64_t kLanes = ResampleFilter::kLanes;
using Floats = hn::CappedTag<float, kLanes>;
using Vector = hn::Vec<Floats>;
constexpr int64_t kWidth = hn::MaxLanes(Floats());
constexpr int64_t kVectors = kLanes / kWidth;
// So many periods share each load of weights. Eight sums hide an addition's
// latency.
constexpr int64_t kPeriods = kVectors < 8 ? 8 / kVectors : 1;

const float* WeightsOf(const ResampleFilter& filter) {
  return reinterpret_cast<const float*>(filter.weights.data);
}

// The inputs from `first` on, in place if they are all there.
const float* InputsFrom(SignalPart<const float> in, int64_t first,
                        int64_t count, std::vector<float>& scratch) {
  const int64_t size = std::ssize(in.samples);
  const int64_t at = first - in.first;
  if (at >= 0 && at + count <= size) return in.samples.data() + at;
  scratch.assign(count, 0);
  const int64_t begin = std::max<int64_t>(at, 0);
  const int64_t end = std::min(at + count, size);
  if (begin < end)
    std::copy_n(&in.samples[begin], end - begin, &scratch[begin - at]);
  return scratch.data();
}

// One group of outputs, in each of kPeriods periods that are `step` inputs
// apart. A lane is an output.
HWY_INLINE void SumGroup(const float* weights, int64_t taps, const float* in,
                         int64_t step, float* out) {
  const Floats d;
  Vector sums[kPeriods * kVectors];
#pragma GCC unroll 16
  for (Vector& sum : sums) sum = hn::Zero(d);
  for (int64_t tap = 0; tap < taps; ++tap, weights += kLanes) {
#pragma GCC unroll 16
    for (int64_t i = 0; i < kPeriods * kVectors; ++i) {
      const Vector sample = hn::Set(d, in[i / kVectors * step + tap]);
      const Vector weight = hn::LoadU(d, weights + i % kVectors * kWidth);
      sums[i] = hn::Add(sums[i], hn::Mul(sample, weight));
    }
  }
#pragma GCC unroll 16
  for (int64_t i = 0; i < kPeriods * kVectors; ++i)
    hn::StoreU(sums[i], d, out + i * kWidth);
}

void ResamplePeriodic(const ResampleFilter& filter, SignalPart<const float> in,
                      SignalPart<float> out, std::vector<float>& scratch) {
  const int64_t period = filter.period;
  const int64_t step = filter.InputOf(period);
  const int64_t size = std::ssize(out.samples);
  for (int64_t at = -(out.first % period); at < size; at += kPeriods * period) {
    const float* inputs =
        InputsFrom(in, filter.InputOf(out.first + at) - filter.reach + 1,
                   kPeriods * step + filter.taps, scratch);
    for (int64_t group = 0; group < period; group += kLanes) {
      std::array<float, kPeriods * kLanes> sums;
      SumGroup(WeightsOf(filter) + group * filter.taps, filter.taps,
               inputs + group * filter.down / filter.up, step, sums.data());
      for (int64_t i = 0; i < kPeriods; ++i) {
        const int64_t first = at + i * period + group;
        const int64_t begin = std::max<int64_t>(first, 0);
        const int64_t end =
            std::min(first + std::min(kLanes, period - group), size);
        if (end - begin == kLanes) {
          std::copy_n(&sums[i * kLanes], kLanes, &out.samples[first]);
        } else if (begin < end) {
          std::copy_n(&sums[i * kLanes + begin - first], end - begin,
                      &out.samples[begin]);
        }
      }
    }
  }
}

// One output, `share` of the way from a phase to the next. A lane has every
// kLanes-th tap.
HWY_INLINE float SumBetweenPhases(const float* weights, int64_t taps,
                                  const float* in, float share) {
  const Floats d;
  std::array<float, kLanes> sums;
  for (int64_t lane = 0; lane < kLanes; lane += kWidth) {
    Vector before = hn::Zero(d);
    Vector after = hn::Zero(d);
    for (int64_t tap = lane; tap < taps; tap += kLanes) {
      const Vector samples = hn::LoadU(d, in + tap);
      before = hn::Add(before, hn::Mul(samples, hn::LoadU(d, weights + tap)));
      after =
          hn::Add(after, hn::Mul(samples, hn::LoadU(d, weights + taps + tap)));
    }
    hn::StoreU(
        hn::Add(before, hn::Mul(hn::Sub(after, before), hn::Set(d, share))), d,
        &sums[lane]);
  }
  for (int64_t i = 0; i < 4; ++i)
    sums[i] = (sums[i] + sums[i + 8]) + (sums[i + 4] + sums[i + 12]);
  return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

void ResampleInterpolated(const ResampleFilter& filter,
                          SignalPart<const float> in, SignalPart<float> out,
                          std::vector<float>& scratch) {
  int64_t input = filter.InputOf(out.first);
  // How far past that input the output is, in units of 1 / up.
  int64_t past = out.first % filter.up * filter.down % filter.up;
  for (float& sample : out.samples) {
    const int64_t phase = past * filter.phases / filter.up;
    const float share =
        static_cast<float>(past * filter.phases % filter.up) / filter.up;
    sample = SumBetweenPhases(
        WeightsOf(filter) + phase * filter.taps, filter.taps,
        InputsFrom(in, input - filter.reach + 1, filter.taps, scratch), share);
    past += filter.down;
    input += past / filter.up;
    past %= filter.up;
  }
}

void ResamplePart(const ResampleFilter& filter, SignalPart<const float> in,
                  SignalPart<float> out, std::vector<float>& scratch) {
  if (filter.period > 0) return ResamplePeriodic(filter, in, out, scratch);
  ResampleInterpolated(filter, in, out, scratch);
}

}  // namespace
}  // namespace pipeline::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE

namespace pipeline::internal {

void Resample(const ResampleFilter& filter, SignalPart<const float> in,
              SignalPart<float> out, std::vector<float>& scratch) {
  PIPELINE_CHOOSE_TARGET(ResamplePart, SimdLevel())(filter, in, out, scratch);
}

}  // namespace pipeline::internal

#endif  // HWY_ONCE
