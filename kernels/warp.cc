// Pixels that are picked one by one leave no use for wide vectors, so 16 bytes
// hold the neighbours of one pixel, or five pixels to mirror.
//
// Highway compiles this file once per target.

#include "kernels/warp.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "kernels/simd_targets.h"

#ifndef PIPELINE_KERNELS_WARP_SHARED_H_
#define PIPELINE_KERNELS_WARP_SHARED_H_

namespace pipeline::internal {
namespace {

constexpr int kPlaceBits = 30;  // The fraction of a coordinate.
constexpr int kPhaseBits = 8;   // The part of that which picks the weights.
constexpr int kWeightBits = 11;
constexpr int64_t kMargin = 2;  // How far a filter reads beyond an edge.

// The weights of four neighbours, or of two, for each phase.
using PhaseWeights = std::array<std::array<int16_t, 4>, 1 << kPhaseBits>;

// The pixels of one row of the result that fall within the input.
struct WarpRun {
  const uint8_t* in;  // Pixel (0, 0).
  ptrdiff_t stride;
  int64_t x;  // Where the first falls, and the steps to each next.
  int64_t y;
  int64_t x_step;
  int64_t y_step;
  int64_t count;
  uint8_t* out;
};

}  // namespace
}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_WARP_SHARED_H_

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/warp.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pipeline::internal::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kHalfSum = 1 << (2 * kWeightBits - 1);

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

size_t MirrorMost(const uint8_t* /*in*/, size_t /*pixels*/, size_t /*channels*/,
                  uint8_t* /*out*/) {
  return 0;
}

template <int kChannels, int kTaps>
HWY_INLINE void FilterPixel(const uint8_t* in, ptrdiff_t stride,
                            const int16_t* across, const int16_t* down,
                            uint8_t* out) {
  for (int c = 0; c < kChannels; ++c) {
    int32_t sum = kHalfSum;
    for (int y = 0; y < kTaps; ++y) {
      int32_t row = 0;
      for (int x = 0; x < kTaps; ++x)
        row += in[y * stride + x * kChannels + c] * across[x];
      sum += row * down[y];
    }
    out[c] = std::clamp(sum >> (2 * kWeightBits), 0, 255);
  }
}

#else

// Writes the result's first pixels, and returns how many.
size_t MirrorMost(const uint8_t* in, size_t pixels, size_t channels,
                  uint8_t* out) {
  constexpr size_t kVector = 16;
  // For each size of pixel, up to 4 bytes.
  static constexpr auto kOrders = [] {
    std::array<std::array<uint8_t, kVector>, 5> orders{};
    for (size_t size = 1; size < orders.size(); ++size) {
      for (size_t i = 0; i < kVector / size * size; ++i)
        orders[size][i] = kVector - (i / size + 1) * size + i % size;
    }
    return orders;
  }();
  if (channels == 0 || channels >= kOrders.size()) return 0;
  const hn::Full128<uint8_t> d;
  const auto order = hn::LoadU(d, kOrders[channels].data());
  const size_t step = kVector / channels;
  size_t done = 0;
  for (; (pixels - done) * channels >= kVector; done += step) {
    const auto last = hn::LoadU(d, in + (pixels - done) * channels - kVector);
    hn::StoreU(hn::TableLookupBytes(last, order), d, out + done * channels);
  }
  return done;
}

// The weighted sum of the pixels at `tap` and after it, with a channel in each
// lane.
template <int kChannels, int kTap>
HWY_INLINE auto WeighPair(hn::Vec128<uint8_t> row, const int16_t* weights) {
  static constexpr auto kOrder = [] {
    std::array<uint8_t, 16> order{};
    for (int i = 0; i < 16; ++i)
      order[i] = i % 2 != 0 ? 0x80 : (kTap + i / 2 % 2) * kChannels + i / 4;
    return order;
  }();
  const hn::Full128<int32_t> words;
  const hn::Full128<int16_t> shorts;
  int32_t both = 0;
  std::memcpy(&both, weights + kTap, sizeof(both));
  const auto pairs = hn::TableLookupBytesOr0(
      row, hn::LoadU(hn::Full128<uint8_t>(), kOrder.data()));
  auto other = hn::Zero(words);
  const auto one = hn::ReorderWidenMulAccumulate(
      words, hn::BitCast(shorts, pairs),
      hn::BitCast(shorts, hn::Set(words, both)), hn::Zero(words), other);
  return hn::RearrangeToOddPlusEven(one, other);
}

// Reads 16 bytes of each row.
template <int kChannels, int kTaps>
HWY_INLINE void FilterPixel(const uint8_t* in, ptrdiff_t stride,
                            const int16_t* across, const int16_t* down,
                            uint8_t* out) {
  const hn::Full128<int32_t> words;
  auto sum = hn::Set(words, kHalfSum);
  for (int y = 0; y < kTaps; ++y) {
    const auto bytes = hn::LoadU(hn::Full128<uint8_t>(), in + y * stride);
    auto row = WeighPair<kChannels, 0>(bytes, across);
    if (kTaps > 2) row = hn::Add(row, WeighPair<kChannels, 2>(bytes, across));
    sum = hn::Add(sum, hn::Mul(row, hn::Set(words, down[y])));
  }
  const hn::Rebind<uint8_t, decltype(words)> narrow;
  const uint32_t levels = hn::GetLane(
      hn::BitCast(hn::FixedTag<uint32_t, 1>(),
                  hn::DemoteTo(narrow, hn::ShiftRight<2 * kWeightBits>(sum))));
  std::memcpy(out, &levels, kChannels);
}

#endif

template <int kChannels, int kTaps>
void FilterRunOf(WarpRun run, const PhaseWeights& weights) {
  constexpr int kDropped = kPlaceBits - kPhaseBits;
  // To the first tap's centre, and so that the phase is rounded.
  constexpr int64_t kToFirstTap =
      (int64_t{kTaps - 1} << (kPlaceBits - 1)) - (1 << (kDropped - 1));
  run.x -= kToFirstTap;
  run.y -= kToFirstTap;
  for (int64_t i = 0; i < run.count; ++i) {
    FilterPixel<kChannels, kTaps>(
        run.in + (run.y >> kPlaceBits) * run.stride +
            (run.x >> kPlaceBits) * kChannels,
        run.stride, weights[static_cast<uint8_t>(run.x >> kDropped)].data(),
        weights[static_cast<uint8_t>(run.y >> kDropped)].data(),
        run.out + i * kChannels);
    run.x += run.x_step;
    run.y += run.y_step;
  }
}

void FilterRun(const WarpRun& run, size_t channels, Filter filter,
               const PhaseWeights& weights) {
  const bool cubic = filter == Filter::kCubic;
  if (channels == 1)
    return (cubic ? FilterRunOf<1, 4> : FilterRunOf<1, 2>)(run, weights);
  (cubic ? FilterRunOf<3, 4> : FilterRunOf<3, 2>)(run, weights);
}

}  // namespace
}  // namespace pipeline::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE

namespace pipeline::internal {
namespace {

// The cubic is Keys's with a = -1, which Pillow has for warps.
constexpr PhaseWeights WeightsOf(Filter filter) {
  constexpr int kOne = 1 << kWeightBits;
  const auto scaled = [](double weight) {
    return static_cast<int16_t>(weight * kOne + (weight < 0 ? -0.5 : 0.5));
  };
  PhaseWeights all{};
  for (size_t phase = 0; phase < all.size(); ++phase) {
    const double t = static_cast<double>(phase) / all.size();
    auto& w = all[phase];
    if (filter == Filter::kTriangle) {
      w = {scaled(1 - t), scaled(t)};
      continue;
    }
    w = {scaled(-t * (1 - t) * (1 - t)), 0, scaled(t + t * t * (1 - t)),
         scaled(-t * t * (1 - t))};
    w[1] = kOne - w[0] - w[2] - w[3];
  }
  return all;
}

constexpr std::array kPhaseWeights = {WeightsOf(Filter::kTriangle),
                                      WeightsOf(Filter::kCubic)};

// Pillow picks the nearest pixels by coordinates with a fraction of 16 bits.
int64_t FixedPoint(double value, const WarpJob& job) {
  const int bits = job.filter ? kPlaceBits : 16;
  return static_cast<int64_t>(std::floor(value * (1 << bits) + 0.5)) *
         (1 << (kPlaceBits - bits));
}

// Narrows `columns` to those for which start + column * step is in an image of
// that size.
void KeepInside(int64_t start, int64_t step, int64_t size, Interval& columns) {
  const int64_t limit = size << kPlaceBits;
  if (step < 0) return KeepInside(limit - 1 - start, -step, size, columns);
  const auto first_at = [&](int64_t place) {
    if (start >= place) return int64_t{0};
    return step == 0 ? INT64_MAX : (place - start + step - 1) / step;
  };
  const int64_t begin = std::clamp(first_at(0), columns.begin, columns.end());
  columns = {begin, std::clamp(first_at(limit), begin, columns.end()) - begin};
}

template <size_t kChannels>
void PickRun(WarpRun run, size_t channels) {
  if (kChannels > 0) channels = kChannels;
  const auto place = [&] {
    return run.in + (run.y >> kPlaceBits) * run.stride +
           (run.x >> kPlaceBits) * channels;
  };
  if (run.x_step == 1 << kPlaceBits && run.y_step == 0) {
    std::memcpy(run.out, place(), run.count * channels);
    return;
  }
  for (int64_t i = 0; i < run.count; ++i) {
    std::memcpy(run.out + i * channels, place(), channels);
    run.x += run.x_step;
    run.y += run.y_step;
  }
}

// A copy of the input in which the edges are repeated, so that a filter needs
// no checks. Returns its pixel (0, 0).
const uint8_t* CopyWithMargin(const WarpJob& job, size_t stride, Buffer& room) {
  const size_t pixel = job.channels;
  auto* first =
      reinterpret_cast<uint8_t*>(room.data) + kMargin * (stride + pixel);
  for (int64_t y = -kMargin; y < job.height + kMargin; ++y) {
    uint8_t* row = first + y * static_cast<ptrdiff_t>(stride);
    uint8_t* last = row + (job.width - 1) * pixel;
    std::memcpy(
        row, job.in + std::clamp<int64_t>(y, 0, job.height - 1) * job.in_stride,
        job.width * pixel);
    for (int64_t x = 1; x <= kMargin; ++x) {
      std::memcpy(row - x * pixel, row, pixel);
      std::memcpy(last + x * pixel, last, pixel);
    }
  }
  return first;
}

}  // namespace

void MirrorRow(const uint8_t* in, size_t pixels, size_t channels,
               uint8_t* out) {
  static const auto mirror_most =
      PIPELINE_CHOOSE_TARGET(MirrorMost, SimdLevel());
  for (size_t x = mirror_most(in, pixels, channels, out); x < pixels; ++x) {
    for (size_t c = 0; c < channels; ++c)
      out[x * channels + c] = in[(pixels - 1 - x) * channels + c];
  }
}

void WarpPixels(const WarpJob& job, BufferPool& pool) {
  const size_t pixel = job.channels;
  const size_t row_bytes = job.width * pixel;
  const uint8_t* in = job.in;
  size_t stride = job.in_stride;
  Buffer padded;
  if (job.filter) {
    constexpr size_t kOverread = 16;
    stride = row_bytes + 2 * kMargin * pixel;
    padded = pool.Allocate((job.height + 2 * kMargin) * stride + kOverread);
    in = CopyWithMargin(job, stride, padded);
  }
  const Buffer fill = pool.Allocate(row_bytes);
  for (size_t at = 0; at < row_bytes; at += pixel)
    std::memcpy(fill.data + at, job.fill, pixel);

  const auto filter_run = PIPELINE_CHOOSE_TARGET(FilterRun, SimdLevel());
  const auto pick_run = pixel == 1   ? PickRun<1>
                        : pixel == 3 ? PickRun<3>
                                     : PickRun<0>;
  const int64_t x_step = FixedPoint(job.map.x.per_x, job);
  const int64_t y_step = FixedPoint(job.map.y.per_x, job);
  const int64_t x_per_row = FixedPoint(job.map.x.per_y, job);
  const int64_t y_per_row = FixedPoint(job.map.y.per_y, job);
  int64_t x = FixedPoint(job.map.x.At(0.5, 0.5), job);
  int64_t y = FixedPoint(job.map.y.At(0.5, 0.5), job);
  for (int64_t row = 0; row < job.height; ++row) {
    Interval inside = {0, job.width};
    KeepInside(x, x_step, job.width, inside);
    KeepInside(y, y_step, job.height, inside);
    uint8_t* out = job.out + row * row_bytes;
    std::memcpy(out, fill.data, inside.begin * pixel);
    std::memcpy(out + inside.end() * pixel, fill.data,
                row_bytes - inside.end() * pixel);
    const WarpRun run = {in,
                         static_cast<ptrdiff_t>(stride),
                         x + inside.begin * x_step,
                         y + inside.begin * y_step,
                         x_step,
                         y_step,
                         inside.size,
                         out + inside.begin * pixel};
    if (job.filter) {
      filter_run(run, pixel, *job.filter,
                 kPhaseWeights[static_cast<size_t>(*job.filter)]);
    } else if (inside.size > 0) {
      pick_run(run, pixel);
    }
    x += x_per_row;
    y += y_per_row;
  }
}

}  // namespace pipeline::internal

#endif  // HWY_ONCE
