#include "src/stages/image/augment_step.h"

#include <algorithm>
#include <cmath>

#include "src/base/portable_math.h"
#include "src/stages/image/crop_step.h"

namespace pipeline::internal {
namespace {

// Saved states depend on the order.
enum class AugmentOperation : uint8_t {
  kIdentity,
  kShearX,
  kShearY,
  kTranslateX,
  kTranslateY,
  kRotate,
  kBrightness,
  kColor,
  kContrast,
  kSharpness,
  kPosterize,
  kSolarize,
  kAutoContrast,
  kEqualize,
};
constexpr int kAugmentOperations = 14;

// One of `bins` evenly spaced values. torchvision has them as floats, counted
// from the nearer end, which matters where they are then cut to integers.
double BinValue(float first, float last, int64_t bin, int64_t bins) {
  const double step = (last - first) / static_cast<float>(bins - 1);
  return static_cast<float>(
      bin < bins / 2 ? first + step * static_cast<double>(bin)
                     : last - step * static_cast<double>(bins - 1 - bin));
}

// Anticlockwise, around the centre.
Affine Rotation(double degrees, ImageSize size) {
  const double cos = portable_math::CosPi(degrees / 180);
  const double sin = portable_math::SinPi(degrees / 180);
  const double x = static_cast<double>(size.width) / 2;
  const double y = static_cast<double>(size.height) / 2;
  return {{cos, -sin, x - (cos * x - sin * y)},
          {sin, cos, y - (sin * x + cos * y)}};
}

Pixels Warp(const Pixels& image, const Affine& map,
            std::optional<Filter> filter, const uint8_t* fill,
            BufferPool& pool) {
  // Shifts are by whole pixels, which any filter only copies.
  if (map.x.per_y == 0 && map.y.per_x == 0) filter.reset();
  Pixels made = Pixels::Allocate(image.size, image.channels, pool);
  WarpPixels({image.data, image.stride, image.size.height, image.size.width,
              image.channels, map, filter, fill, made.data},
             pool);
  return made;
}

// The box around the warped one, clipped to the image. The map keeps areas.
Box WarpBox(Box box, const Affine& map, ImageSize size) {
  // A box that a crop has flattened must not gain an area by turning.
  if (box[0] >= box[2] || box[1] >= box[3])
    box = {box[0], box[1], box[0], box[1]};
  const auto clip = [](double value, int64_t side) {
    return static_cast<float>(
        std::clamp(value, 0.0, static_cast<double>(side)));
  };
  Box around = {INFINITY, INFINITY, 0, 0};
  for (int corner = 0; corner < 4; ++corner) {
    const double u = box[corner & 2] - map.x.offset;
    const double v = box[1 + 2 * (corner & 1)] - map.y.offset;
    const float x = clip(map.y.per_y * u - map.x.per_y * v, size.width);
    const float y = clip(map.x.per_x * v - map.y.per_x * u, size.height);
    around = {std::min(around[0], x), std::min(around[1], y),
              std::max(around[2], x), std::max(around[3], y)};
  }
  return around;
}

}  // namespace

void AugmentStep::Draw(int64_t magnitude, const AugmentRanges& ranges,
                       Draws& draws) {
  using Kind = Adjustment::Kind;
  const int64_t bins = options_->num_magnitude_bins;
  const auto operation =
      static_cast<AugmentOperation>(draws.Below(kAugmentOperations));
  const double sign = draws.Chance(0.5) ? -1 : 1;
  const auto up_to = [&](double most) {
    return sign * BinValue(0, static_cast<float>(most), magnitude, bins);
  };
  const auto warp = [&](const Affine& map) { operations_.emplace_back(map); };
  const auto adjust = [&](Kind kind, double amount) {
    operations_.emplace_back(Adjustment{kind, static_cast<float>(amount)});
  };
  switch (operation) {
    using enum AugmentOperation;
    case kIdentity:
      return;
    case kShearX:
      return warp({.x = {1, up_to(ranges.shear), 0}});
    case kShearY:
      return warp({.y = {up_to(ranges.shear), 1, 0}});
    case kTranslateX:
      return warp({.x = {1, 0, -std::trunc(up_to(ranges.shift_x))}});
    case kTranslateY:
      return warp({.y = {0, 1, -std::trunc(up_to(ranges.shift_y))}});
    case kRotate:
      return warp(Rotation(up_to(ranges.degrees), size()));
    case kBrightness:
      return adjust(Kind::kBrightness, 1 + up_to(ranges.factor));
    case kColor:
      return adjust(Kind::kSaturation, 1 + up_to(ranges.factor));
    case kContrast:
      return adjust(Kind::kContrast, 1 + up_to(ranges.factor));
    case kSharpness:
      return adjust(Kind::kSharpness, 1 + up_to(ranges.factor));
    case kPosterize:
      return adjust(
          Kind::kPosterize,
          std::nearbyint(8 - static_cast<double>(magnitude * ranges.lost_bits) /
                                 static_cast<double>(bins - 1)));
    case kSolarize:
      return adjust(Kind::kSolarize,
                    std::ceil(255 * BinValue(1, 0, magnitude, bins)));
    case kAutoContrast:
      return adjust(Kind::kAutoContrast, 0);
    case kEqualize:
      return adjust(Kind::kEqualize, 0);
  }
}

Pixels AugmentStep::MakeAll(const Pixels& image, BufferPool& pool) const {
  Pixels pixels = image;
  for (const auto& operation : operations_) {
    if (const auto* map = std::get_if<Affine>(&operation)) {
      pixels = Warp(pixels, *map, FilterOf(options_->interpolation),
                    FillPixel(options_->fill, image.channels).data(), pool);
    } else {
      pixels = std::get<Adjustment>(operation).Apply(pixels, pool);
    }
  }
  return pixels;
}

Pixels AugmentStep::MoveMask(const Pixels& mask, const uint8_t* fill,
                             BufferPool& pool) const {
  Pixels pixels = mask;
  for (const auto& operation : operations_) {
    if (const auto* map = std::get_if<Affine>(&operation))
      pixels = Warp(pixels, *map, std::nullopt, fill, pool);
  }
  return pixels;
}

void AugmentStep::MoveBox(Box& box) const {
  for (const auto& operation : operations_) {
    if (const auto* map = std::get_if<Affine>(&operation))
      box = WarpBox(box, *map, size());
  }
}

}  // namespace pipeline::internal
