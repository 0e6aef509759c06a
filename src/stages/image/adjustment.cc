#include "src/stages/image/adjustment.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "kernels/color.h"

namespace pipeline::internal {
namespace {

using Histogram = std::array<uint64_t, 256>;
using LevelTable = std::array<uint8_t, 256>;

// These functions take an image with no gaps between its rows.
size_t PixelCount(const Pixels& image) {
  return image.size.height * image.size.width;
}

uint8_t MeanGrey(const Pixels& image) {
  const uint64_t count = PixelCount(image);
  const uint64_t sum =
      image.channels == 3
          ? Colors().sum_of_grey(image.data, count)
          : std::accumulate(image.data, image.data + count, uint64_t{0});
  return (2 * sum + count) / (2 * count);
}

// The outermost pixels stay as they are.
void Sharpen(const Pixels& image, float factor, const Pixels& out,
             BufferPool& pool) {
  const Pixels smooth = Pixels::Allocate(image.size, image.channels, pool);
  const size_t pixel = image.channels;
  const size_t bytes = PixelCount(image) * pixel;
  std::memcpy(smooth.data, image.data, bytes);
  for (int64_t y = 1; y + 1 < image.size.height && image.size.width > 2; ++y) {
    Colors().smooth(image.row(y) + pixel, pixel, image.stride,
                    image.row_bytes() - 2 * pixel, smooth.row(y) + pixel);
  }
  Colors().blend(image.data, smooth.data, factor, bytes, out.data);
}

// Stretches the levels in use to the full range.
LevelTable StretchedLevels(const Histogram& counts) {
  int low = 0;
  int high = 255;
  while (counts[low] == 0) ++low;
  while (counts[high] == 0) --high;
  if (low == high) {
    low = 0;
    high = 255;
  }
  const double scale = 255.0 / (high - low);
  LevelTable table;
  for (int level = 0; level < 256; ++level)
    table[level] =
        std::clamp(static_cast<int>(level * scale - low * scale), 0, 255);
  return table;
}

// Spreads the pixels evenly over the levels. Those at the highest do not count.
LevelTable EqualizedLevels(const Histogram& counts) {
  int high = 255;
  while (counts[high] == 0) --high;
  const uint64_t step =
      std::accumulate(counts.begin(), counts.begin() + high, uint64_t{0}) / 255;
  LevelTable table;
  uint64_t below = step / 2;
  for (int level = 0; level < 256; below += counts[level++])
    table[level] = step == 0 ? level : std::min<uint64_t>(below / step, 255);
  return table;
}

// Maps each channel by a table that is made from its histogram.
template <size_t kChannels>
void MapLevels(const Pixels& image, LevelTable (*make_table)(const Histogram&),
               uint8_t* out) {
  // Neighbours often have one level, and an increment waits for the one before
  // it. So they count in different histograms.
  constexpr size_t kWays = 6;
  std::array<Histogram, kWays> counts{};
  const uint8_t* in = image.data;
  const size_t bytes = PixelCount(image) * kChannels;
  size_t i = 0;
  for (; i + kWays <= bytes; i += kWays) {
#pragma GCC unroll 6
    for (size_t way = 0; way < kWays; ++way) ++counts[way][in[i + way]];
  }
  for (; i < bytes; ++i) ++counts[i % kWays][in[i]];
  std::array<LevelTable, kChannels> tables;
  for (size_t c = 0; c < kChannels; ++c) {
    for (size_t way = c + kChannels; way < kWays; way += kChannels) {
      std::transform(counts[c].begin(), counts[c].end(), counts[way].begin(),
                     counts[c].begin(), std::plus());
    }
    tables[c] = make_table(counts[c]);
  }
  for (i = 0; i < bytes; i += kChannels) {
#pragma GCC unroll 3
    for (size_t c = 0; c < kChannels; ++c) out[i + c] = tables[c][in[i + c]];
  }
}

}  // namespace

bool Adjustment::IsPointwise() const {
  return kind != Kind::kContrast && kind != Kind::kSharpness &&
         kind != Kind::kAutoContrast && kind != Kind::kEqualize;
}

Pixels Adjustment::Apply(const Pixels& image, BufferPool& pool) const {
  const bool is_grey = image.channels == 1;
  if (is_grey && (kind == Kind::kSaturation || kind == Kind::kHue))
    return image;
  if (image.stride != image.row_bytes()) return Apply(image.Copy(pool), pool);
  Pixels made = Pixels::Allocate(image.size, image.channels, pool);
  const ColorKernels& kernels = Colors();
  const size_t pixels = PixelCount(image);
  const size_t bytes = pixels * image.channels;
  const auto map_levels = is_grey ? MapLevels<1> : MapLevels<3>;
  switch (kind) {
    case Kind::kBrightness:
      kernels.blend_with_level(image.data, 0, amount, bytes, made.data);
      break;
    case Kind::kContrast:
      kernels.blend_with_level(image.data, MeanGrey(image), amount, bytes,
                               made.data);
      break;
    case Kind::kSaturation:
      kernels.blend_with_grey(image.data, amount, pixels, made.data);
      break;
    case Kind::kSharpness:
      Sharpen(image, amount, made, pool);
      break;
    case Kind::kHue:
      kernels.turn_hue(image.data, amount, pixels, made.data);
      break;
    case Kind::kPosterize:
      kernels.mask_and_invert(image.data, 0xff00 >> static_cast<int>(amount),
                              256, bytes, made.data);
      break;
    case Kind::kSolarize:
      kernels.mask_and_invert(image.data, 0xff, static_cast<int>(amount), bytes,
                              made.data);
      break;
    case Kind::kAutoContrast:
      map_levels(image, StretchedLevels, made.data);
      break;
    case Kind::kEqualize:
      map_levels(image, EqualizedLevels, made.data);
      break;
  }
  return made;
}

Region AdjustmentStep::Needs(const Region& wanted) const {
  return std::ranges::all_of(adjustments_, &Adjustment::IsPointwise)
             ? wanted
             : Region::All(size());
}

Pixels AdjustmentStep::Make(const Pixels& needed, const Region& wanted,
                            BufferPool& pool) const {
  Pixels pixels = needed;
  for (const Adjustment& adjustment : adjustments_)
    pixels = adjustment.Apply(pixels, pool);
  return pixels.size == wanted.size() ? pixels : pixels.Part(wanted);
}

}  // namespace pipeline::internal
