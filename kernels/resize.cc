// Blending rows suits vectors, and blending neighbours within a row does not.
// So each strip of output rows is blended vertically, transposed, blended in
// the same way again, and transposed back. That serves any number of channels.
// With `columns_first`, strips of input rows are transposed instead.
//
// Highway compiles this file once per target.

#include "kernels/resize.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/resize.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pipeline::internal::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t kTile = 16;
constexpr size_t kStripRows = std::max<size_t>(HWY_MAX_BYTES, 2 * kTile);
constexpr int kHalfLevel = 1 << (Taps::kBits - 1);

// Rows to blend into one.
struct Blend {
  const uint8_t* in;
  size_t stride;
  const int16_t* weights;
  size_t count;

  Blend(const uint8_t* rows, size_t row_stride, const Taps& taps, size_t output)
      : in(rows + taps.first(output) * row_stride),
        stride(row_stride),
        weights(taps.weights(output)),
        count(taps.count()) {}
};

void BlendBytes(const Blend blend, size_t size, uint8_t* HWY_RESTRICT out) {
  constexpr size_t kRun = 64;
  for (size_t at = 0; at < size; at += kRun) {
    const size_t run = std::min(kRun, size - at);
    std::array<int32_t, kRun> sums;
    sums.fill(kHalfLevel);
    for (size_t tap = 0; tap < blend.count; ++tap) {
      const uint8_t* in = blend.in + tap * blend.stride + at;
      for (size_t i = 0; i < run; ++i) sums[i] += in[i] * blend.weights[tap];
    }
    for (size_t i = 0; i < run; ++i)
      out[at + i] = std::clamp(sums[i] >> Taps::kBits, 0, 255);
  }
}

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

void BlendRow(const Blend blend, size_t size, uint8_t* out) {
  BlendBytes(blend, size, out);
}

template <size_t kWidth>
void TransposeTiles(const uint8_t* in, size_t in_stride, uint8_t* out,
                    size_t out_stride) {
  for (size_t y = 0; y < kTile; ++y) {
    for (size_t x = 0; x < kWidth; ++x) {
      out[x * out_stride + y] = in[y * in_stride + x];
    }
  }
}

#else

using Bytes = hn::ScalableTag<uint8_t>;
using Shorts = hn::ScalableTag<int16_t>;
using Words = hn::ScalableTag<int32_t>;

// A weighted sum of pairs of 16-bit lanes.
struct PairSum {
  hn::Vec<Words> one;
  hn::Vec<Words> other;

  // An implicit constructor would not be compiled for the target.
  HWY_INLINE PairSum()
      : one(hn::Set(Words(), kHalfLevel)), other(hn::Zero(Words())) {}

  template <typename V>
  HWY_INLINE void Add(V pairs, hn::Vec<Shorts> weights) {
    one = hn::ReorderWidenMulAccumulate(Words(), hn::BitCast(Shorts(), pairs),
                                        weights, one, other);
  }
  HWY_INLINE hn::Vec<Words> Total() const {
    return hn::RearrangeToOddPlusEven(one, other);
  }
};

// The sums as levels from 0 to 255, in the low and high halves of each word.
HWY_INLINE hn::Vec<Shorts> LevelsOf(const PairSum& low, const PairSum& high) {
  const Shorts d;
  const auto levels =
      hn::OddEven(hn::BitCast(d, hn::ShiftLeft<16 - Taps::kBits>(high.Total())),
                  hn::BitCast(d, hn::ShiftRight<Taps::kBits>(low.Total())));
  return hn::Min(hn::Max(levels, hn::Zero(d)), hn::Set(d, 255));
}

// Takes two rows at a time, and keeps a sum for each byte of a 32-bit word.
HWY_INLINE void BlendVector(const Blend& blend, size_t at, uint8_t* out) {
  const hn::ScalableTag<uint16_t> halves;
  const auto low_byte = hn::Set(halves, 0xff);
  PairSum sum0;
  PairSum sum1;
  PairSum sum2;
  PairSum sum3;
  for (size_t tap = 0; tap < blend.count; tap += 2) {
    const uint8_t* row = blend.in + tap * blend.stride + at;
    const uint8_t* next = tap + 1 < blend.count ? row + blend.stride : row;
    const auto a = hn::BitCast(Words(), hn::LoadU(Bytes(), row));
    const auto b = hn::BitCast(Words(), hn::LoadU(Bytes(), next));
    int32_t both = 0;
    std::memcpy(&both, blend.weights + tap, sizeof(both));
    const auto weights = hn::BitCast(Shorts(), hn::Set(Words(), both));
    const auto low = hn::OddEven(hn::BitCast(halves, hn::ShiftLeft<16>(b)),
                                 hn::BitCast(halves, a));
    const auto high = hn::OddEven(hn::BitCast(halves, b),
                                  hn::BitCast(halves, hn::ShiftRight<16>(a)));
    sum0.Add(hn::And(low, low_byte), weights);
    sum1.Add(hn::ShiftRight<8>(low), weights);
    sum2.Add(hn::And(high, low_byte), weights);
    sum3.Add(hn::ShiftRight<8>(high), weights);
  }
  const auto word =
      hn::Or(LevelsOf(sum0, sum2), hn::ShiftLeft<8>(LevelsOf(sum1, sum3)));
  hn::StoreU(hn::BitCast(Bytes(), word), Bytes(), out + at);
}

HWY_INLINE void BlendRow(const Blend blend, size_t size, uint8_t* out) {
  const size_t lanes = hn::Lanes(Bytes());
  if (size < lanes) return BlendBytes(blend, size, out);
  // The last vector may overlap the one before it.
  for (size_t at = 0; at < size; at += lanes) {
    BlendVector(blend, std::min(at, size - lanes), out);
  }
}

// Each moves one bit of a byte's row number into its column number, within
// every tile of 16 by 16.
template <typename D, size_t... I>
HWY_INLINE std::array<hn::Vec<D>, kTile> Riffle(
    D d, const std::array<hn::Vec<D>, kTile>& rows,
    std::index_sequence<I...> /*all*/) {
  return {(I % 2 == 0
               ? hn::InterleaveLower(d, rows[I / 2], rows[I / 2 + 8])
               : hn::InterleaveUpper(d, rows[I / 2], rows[I / 2 + 8]))...};
}

// Writes each 16 bytes of `row` to a tile of their own.
template <size_t kWidth, typename V>
HWY_INLINE void StoreApart(V row, uint8_t* out, size_t tile_stride) {
  if constexpr (kWidth == kTile) {
    hn::StoreU(row, hn::Full128<uint8_t>(), out);
  } else {
    const hn::FixedTag<uint8_t, kWidth / 2> half;
    StoreApart<kWidth / 2>(hn::LowerHalf(half, row), out, tile_stride);
    StoreApart<kWidth / 2>(hn::UpperHalf(half, row),
                           out + kWidth / 2 / kTile * tile_stride, tile_stride);
  }
}

template <size_t kWidth, size_t... I>
HWY_INLINE void TransposeRows(const uint8_t* in, size_t in_stride, uint8_t* out,
                              size_t out_stride,
                              std::index_sequence<I...> all) {
  const hn::FixedTag<uint8_t, kWidth> d;
  const auto rows = Riffle(
      d,
      Riffle(
          d,
          Riffle(d, Riffle(d, {hn::LoadU(d, in + I * in_stride)...}, all), all),
          all),
      all);
  (StoreApart<kWidth>(rows[I], out + I * out_stride, kTile * out_stride), ...);
}

template <size_t kWidth>
HWY_INLINE void TransposeTiles(const uint8_t* in, size_t in_stride,
                               uint8_t* out, size_t out_stride) {
  TransposeRows<kWidth>(in, in_stride, out, out_stride,
                        std::make_index_sequence<kTile>());
}

#endif

// Takes `kWidth` columns at a time, and the last overlap those before them.
// With less than a tile on an axis, both sides must have room for a whole one.
template <size_t kWidth = std::max<size_t>(HWY_MAX_BYTES, kTile)>
void TransposeBytes(const uint8_t* in, size_t in_stride, size_t height,
                    size_t width, uint8_t* out, size_t out_stride) {
  if constexpr (kWidth > kTile) {
    if (width < kWidth)
      return TransposeBytes<kWidth / 2>(in, in_stride, height, width, out,
                                        out_stride);
  }
  const size_t last_top = std::max(height, kTile) - kTile;
  const size_t last_left = std::max(width, kWidth) - kWidth;
  for (size_t left = 0; left < width; left += kWidth) {
    const size_t x = std::min(left, last_left);
    for (size_t top = 0; top < height; top += kTile) {
      const size_t y = std::min(top, last_top);
      TransposeTiles<kWidth>(in + y * in_stride + x, in_stride,
                             out + x * out_stride + y, out_stride);
    }
  }
}

// Two buffers, each of which holds a strip of rows or its transpose.
struct Strips {
  Strips(const ResizeJob& job, BufferPool& pool)
      : in_bytes(job.columns.inputs() * job.channels),
        out_bytes(job.columns.outputs() * job.channels),
        // An odd number of cache lines, so that a column spreads over the
        // cache.
        stride((std::max(in_bytes, out_bytes) + 63) / 64 * 64 | 64),
        memory(pool.Allocate(2 * kStripRows * stride)),
        one(reinterpret_cast<uint8_t*>(memory.data)),
        other(one + kStripRows * stride) {}

  size_t in_bytes;  // Of a row.
  size_t out_bytes;
  size_t stride;
  Buffer memory;
  uint8_t* one;
  uint8_t* other;
};

// Blends within each row of a strip. `in` has room for a whole tile, and may be
// `strips.one`.
void BlendColumns(const ResizeJob& job, const Strips& strips, const uint8_t* in,
                  size_t in_stride, size_t rows, uint8_t* out) {
  const size_t bytes = strips.out_bytes;
  const size_t pixel = job.channels * kStripRows;  // Once transposed.
  TransposeBytes(in, in_stride, rows, strips.in_bytes, strips.other,
                 kStripRows);
  for (size_t x = 0; x < job.columns.outputs(); ++x) {
    BlendRow({strips.other, pixel, job.columns, x}, pixel,
             strips.one + x * pixel);
  }
  if (std::min(rows, bytes) >= kTile)
    return TransposeBytes(strips.one, kStripRows, bytes, rows, out, bytes);
  TransposeBytes(strips.one, kStripRows, bytes, rows, strips.other,
                 strips.stride);
  for (size_t y = 0; y < rows; ++y)
    std::memcpy(out + y * bytes, strips.other + y * strips.stride, bytes);
}

void ResizeRowsFirst(const ResizeJob& job, const Strips& strips) {
  for (size_t top = 0; top < job.rows.outputs(); top += kStripRows) {
    const size_t rows = std::min(kStripRows, job.rows.outputs() - top);
    for (size_t y = 0; y < rows; ++y) {
      BlendRow({job.in, job.in_stride, job.rows, top + y}, strips.in_bytes,
               strips.one + y * strips.stride);
    }
    BlendColumns(job, strips, strips.one, strips.stride, rows,
                 job.out + top * strips.out_bytes);
  }
}

void ResizeColumnsFirst(const ResizeJob& job, const Strips& strips,
                        BufferPool& pool) {
  const size_t bytes = strips.out_bytes;
  const Buffer memory = pool.Allocate(job.rows.inputs() * bytes);
  auto* between = reinterpret_cast<uint8_t*>(memory.data);
  for (size_t top = 0; top < job.rows.inputs(); top += kStripRows) {
    const size_t rows = std::min(kStripRows, job.rows.inputs() - top);
    const uint8_t* in = job.in + top * job.in_stride;
    size_t in_stride = job.in_stride;
    if (std::min(rows, strips.in_bytes) < kTile) {
      for (size_t y = 0; y < rows; ++y) {
        std::memcpy(strips.one + y * strips.stride, in + y * in_stride,
                    strips.in_bytes);
      }
      in = strips.one;
      in_stride = strips.stride;
    }
    BlendColumns(job, strips, in, in_stride, rows, between + top * bytes);
  }
  for (size_t y = 0; y < job.rows.outputs(); ++y)
    BlendRow({between, bytes, job.rows, y}, bytes, job.out + y * bytes);
}

void ResizeStrips(const ResizeJob& job, BufferPool& pool) {
  const Strips strips(job, pool);
  if (job.columns_first) return ResizeColumnsFirst(job, strips, pool);
  ResizeRowsFirst(job, strips);
}

}  // namespace
}  // namespace pipeline::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE

namespace pipeline::internal {

void ResizePixels(const ResizeJob& job, BufferPool& pool, Simd simd) {
  PIPELINE_CHOOSE_TARGET(ResizeStrips, simd)(job, pool);
}

}  // namespace pipeline::internal

#endif  // HWY_ONCE
