// Sizes and offsets are rounded as torchvision rounds them, so that a model
// sees the crops that it was trained on.

#include "src/media/resized_crop.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "src/base/fail.h"
#include "src/base/random.h"

namespace pipeline::internal {
namespace {

// Never empty, even if `interval` lies outside.
Interval ClipInterval(Interval interval, int64_t size) {
  const int64_t begin = std::clamp<int64_t>(interval.begin, 0, size - 1);
  return {begin, std::clamp(interval.end(), begin + 1, size) - begin};
}

Region ShiftRegion(Region region, int64_t down, int64_t right) {
  region.rows.begin += down;
  region.columns.begin += right;
  return region;
}

int64_t RoundToEven(double value) {
  return std::llrint(std::min(value, 0x1p62));
}

Interval Centred(int64_t image, int64_t size) {
  if (size > image) return {-((size - image) / 2), size};
  return {RoundToEven(static_cast<double>(image - size) / 2), size};
}

class CropSampler {
 public:
  explicit CropSampler(uint64_t key) : key_(key) {}

  double Between(double low, double high) {
    const uint64_t bits = RandomBelow(key_, counter_++, uint64_t{1} << 53);
    return low + (high - low) * (static_cast<double>(bits) * 0x1p-53);
  }
  Interval Place(int64_t size, int64_t within) {
    return {
        static_cast<int64_t>(RandomBelow(key_, counter_++, within - size + 1)),
        size};
  }

 private:
  uint64_t key_;
  uint64_t counter_ = 0;
};

}  // namespace

Region ResizedCrop::Needs(const Region& wanted) const {
  Region needed = wanted;
  if (size != region.size()) {
    needed = {Taps::Support(region.rows.size, size.height, wanted.rows),
              Taps::Support(region.columns.size, size.width, wanted.columns)};
  }
  needed = ShiftRegion(needed, region.rows.begin, region.columns.begin);
  return {ClipInterval(needed.rows, image.height),
          ClipInterval(needed.columns, image.width)};
}

Pixels ResizedCrop::Make(const Pixels& needed, const Region& wanted,
                         BufferPool& pool) const {
  if (size != region.size()) {
    Pixels made = Pixels::Allocate(wanted.size(), needed.channels, pool);
    ResizePixels(
        {needed.data, needed.stride, needed.channels,
         Taps(region.rows.size, size.height, wanted.rows),
         Taps(region.columns.size, size.width, wanted.columns), made.data},
        pool);
    return made;
  }
  // Where the needed pixels lie within the wanted ones.
  const Region inner =
      ShiftRegion(Needs(wanted), -region.rows.begin - wanted.rows.begin,
                  -region.columns.begin - wanted.columns.begin);
  if (inner == Region::All(wanted.size())) return needed;
  Pixels made = Pixels::Allocate(wanted.size(), needed.channels, pool);
  std::memset(made.data, 0, made.size.height * made.stride);
  if (inner.rows == ClipInterval(inner.rows, made.size.height) &&
      inner.columns == ClipInterval(inner.columns, made.size.width)) {
    needed.CopyTo(made.Part(inner));
  }
  return made;
}

void ResizedCrop::Move(std::span<float> boxes, bool clip) const {
  for (size_t i = 0; i < boxes.size(); ++i) {
    const Interval from = i % 2 == 0 ? region.columns : region.rows;
    const auto to = static_cast<double>(i % 2 == 0 ? size.width : size.height);
    const double moved = (boxes[i] - static_cast<double>(from.begin)) * to /
                         static_cast<double>(from.size);
    boxes[i] = static_cast<float>(clip ? std::clamp(moved, 0.0, to) : moved);
  }
}

ResizedCrop PlanResize(ImageSize image, const ResizeOptions& options) {
  if (!options.shorter) {
    return {image, Region::All(image), options.size.value_or(image)};
  }
  const auto scaled = [](int64_t side, int64_t to, int64_t from) {
    return static_cast<int64_t>(std::clamp<__int128_t>(
        static_cast<__int128_t>(side) * to / from, 1, INT64_MAX));
  };
  int64_t shorter = *options.shorter;
  int64_t longer = scaled(std::max(image.height, image.width), shorter,
                          std::min(image.height, image.width));
  if (options.max_longer && longer > *options.max_longer) {
    shorter = scaled(shorter, *options.max_longer, longer);
    longer = *options.max_longer;
  }
  const ImageSize size = image.width <= image.height
                             ? ImageSize{longer, shorter}
                             : ImageSize{shorter, longer};
  CheckPixels("resized image", size, options.max_pixels, "resize");
  return {image, Region::All(image), size};
}

ResizedCrop PlanCenterCrop(ImageSize image, ImageSize size) {
  return {
      image,
      {Centred(image.height, size.height), Centred(image.width, size.width)},
      size};
}

ResizedCrop PlanRandomCrop(ImageSize image, ImageSize size,
                           const RandomResizedCropOptions& options,
                           uint64_t key) {
  constexpr int kAttempts = 10;
  const auto height = static_cast<double>(image.height);
  const auto width = static_cast<double>(image.width);
  const auto [narrowest, widest] = options.ratio;
  CropSampler draws(key);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const double area =
        height * width *
        draws.Between(options.scale.first, options.scale.second);
    const double ratio =
        std::exp(draws.Between(std::log(narrowest), std::log(widest)));
    const int64_t rows = RoundToEven(std::sqrt(area / ratio));
    const int64_t columns = RoundToEven(std::sqrt(area * ratio));
    if (rows > 0 && rows <= image.height && columns > 0 &&
        columns <= image.width) {
      return {
          image,
          {draws.Place(rows, image.height), draws.Place(columns, image.width)},
          size};
    }
  }
  // The largest central part of an allowed shape.
  const auto central = [](double max_length, int64_t side) {
    const int64_t length =
        std::clamp<int64_t>(RoundToEven(max_length), 1, side);
    return Interval{(side - length) / 2, length};
  };
  return {image,
          {central(width / narrowest, image.height),
           central(height * widest, image.width)},
          size};
}

void CheckPixels(const char* what, ImageSize size, int64_t max_pixels,
                 const char* stage) {
  if (size.height <= max_pixels / size.width) return;
  FailArgument(
      "The {} is {} pixels high and {} wide, which is more than the limit of "
      "{} pixels. The option {} of {} raises it.",
      what, size.height, size.width, max_pixels, Option("max_pixels"), stage);
}

}  // namespace pipeline::internal
