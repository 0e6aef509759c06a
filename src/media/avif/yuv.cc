#include "src/media/avif/yuv.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "src/base/fail.h"

namespace pipeline::internal {
namespace {

constexpr int kIdentityMatrix = 0;

// For red, green and blue: the weights of Y, U and V.
using YuvMatrix = std::array<std::array<float, 3>, 3>;

// From the shares of red and blue in luma.
YuvMatrix MatrixOfShares(float red, float blue) {
  const float v = 2 * (1 - red);
  const float u = 2 * (1 - blue);
  const float green = 1 - red - blue;
  return {{{1, 0, v}, {1, -u * blue / green, -v * red / green}, {1, u, 0}}};
}

YuvMatrix MatrixOf(const YuvFormat& format) {
  constexpr int kFromPrimaries = 12;
  int code = format.matrix;
  if (code == kFromPrimaries) {
    if (format.primaries == 12) return MatrixOfShares(0.229F, 0.0793F);  // P3.
    if (format.primaries <= 2) code = 1;
    if (format.primaries == 9) code = 9;
  }
  switch (code) {
    case kIdentityMatrix:
      return {{{0, 0, 1}, {1, 0, 0}, {0, 1, 0}}};
    case 1:  // BT.709.
      return MatrixOfShares(0.2126F, 0.0722F);
    case 2:  // Unspecified, which libavif too takes for BT.601.
    case 5:
    case 6:
      return MatrixOfShares(0.299F, 0.114F);
    case 4:  // FCC.
      return MatrixOfShares(0.3F, 0.11F);
    case 7:  // SMPTE 240M.
      return MatrixOfShares(0.212F, 0.087F);
    case 8:  // YCgCo.
      return {{{1, -1, 1}, {1, 1, 0}, {1, -1, -1}}};
    case 9:  // BT.2020.
      return MatrixOfShares(0.2627F, 0.0593F);
    default:
      FailArgument(
          "The image has matrix coefficients {}, which are not decoded.", code);
  }
}

// Maps samples to a scale of 255.
struct YuvRange {
  float zero;
  float scale;

  static YuvRange Of(const YuvFormat& format, bool chroma) {
    const int unit = 1 << (format.bits - 8);
    const int zero = chroma ? 128 : format.full_range ? 0 : 16;
    const int span =
        format.full_range ? 256 * unit - 1 : (chroma ? 224 : 219) * unit;
    return {static_cast<float>(zero * unit), 255.0F / span};
  }
  float operator()(float sample) const { return (sample - zero) * scale; }
};

uint8_t RoundedLevel(float level) {
  const float raised = level + 0.5F;
  return static_cast<uint8_t>(std::clamp(raised, 0.0F, 255.0F));
}

const uint16_t* PlaneRow(const Pixels& plane, int64_t y) {
  return reinterpret_cast<const uint16_t*>(plane.row(y));
}

// The nearest of `count` chroma samples to a pixel, and the next nearest.
std::pair<int64_t, int64_t> NearestChroma(int64_t at, int shift,
                                          int64_t count) {
  if (shift == 0) return {at, at};
  return {at / 2, std::clamp<int64_t>(at / 2 + at % 2 * 2 - 1, 0, count - 1)};
}

void InterpolateChroma(const Pixels& plane, const YuvFormat& format, int64_t y,
                       Interval columns, int64_t last_column, float* out) {
  const YuvRange range = YuvRange::Of(format, format.matrix != kIdentityMatrix);
  const auto [y0, y1] = NearestChroma(y, format.shift_y, plane.size.height);
  const uint16_t* near = PlaneRow(plane, y0);
  const uint16_t* far = PlaneRow(plane, y1);
  for (int64_t x = columns.begin; x < columns.end(); ++x) {
    auto [x0, x1] = NearestChroma(x, format.shift_x, plane.size.width);
    if (x == last_column) x1 = x0;  // As in Pillow.
    const int sum = 9 * near[x0] + 3 * (near[x1] + far[x0]) + far[x1];
    *out++ = range(static_cast<float>(sum) / 16);
  }
}

}  // namespace

void YuvToRgb(const YuvImage& in, const Region& region, const Pixels& out) {
  if (!in.format.has_chroma) {
    for (size_t c = 0; c < 3; ++c) LumaToChannel(in, region, out, c);
    return;
  }
  const YuvMatrix matrix = MatrixOf(in.format);
  const YuvRange range = YuvRange::Of(in.format, /*chroma=*/false);
  const size_t channels = out.channels;
  const int64_t width = out.size.width;
  const int64_t last = in.planes[0].size.width - 1;
  std::vector<float> chroma(2 * width);
  float* u = chroma.data();
  float* v = u + width;
  for (int64_t y = region.rows.begin; y < region.rows.end(); ++y) {
    InterpolateChroma(in.planes[1], in.format, y, region.columns, last, u);
    InterpolateChroma(in.planes[2], in.format, y, region.columns, last, v);
    const uint16_t* luma = PlaneRow(in.planes[0], y) + region.columns.begin;
    uint8_t* pixel = out.row(y - region.rows.begin);
    for (int64_t x = 0; x < width; ++x, pixel += channels) {
      const std::array<float, 3> yuv = {range(luma[x]), u[x], v[x]};
      for (size_t c = 0; c < 3; ++c) {
        pixel[c] = RoundedLevel(matrix[c][0] * yuv[0] + matrix[c][1] * yuv[1] +
                                matrix[c][2] * yuv[2]);
      }
    }
  }
}

void LumaToChannel(const YuvImage& in, const Region& region, const Pixels& out,
                   size_t channel) {
  const YuvRange range = YuvRange::Of(in.format, /*chroma=*/false);
  for (int64_t y = 0; y < out.size.height; ++y) {
    const uint16_t* luma =
        PlaneRow(in.planes[0], region.rows.begin + y) + region.columns.begin;
    uint8_t* row = out.row(y) + channel;
    for (int64_t x = 0; x < out.size.width; ++x)
      row[x * out.channels] = RoundedLevel(range(luma[x]));
  }
}

}  // namespace pipeline::internal
