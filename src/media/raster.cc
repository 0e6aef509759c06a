#include "src/media/raster.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "src/base/fail.h"

namespace pipeline::internal {
namespace {

// False unless every sample is a whole number from 0 to 255.
template <typename Sample>
bool CopyAsBytes(const Pixels& in, const Pixels& out) {
  const auto* samples = reinterpret_cast<const Sample*>(in.data);
  for (size_t i = 0; i < out.size.height * out.stride; ++i) {
    const auto value = static_cast<double>(samples[i]);
    const bool in_range = value >= 0 && value <= 255;  // False for NaN.
    if (!in_range) return false;
    out.data[i] = static_cast<uint8_t>(value);
    if (out.data[i] != value) return false;
  }
  return true;
}

bool CopyAsBytes(DType dtype, const Pixels& in, const Pixels& out) {
  switch (dtype) {
    case DType::kInt8:
      return CopyAsBytes<int8_t>(in, out);
    case DType::kInt16:
      return CopyAsBytes<int16_t>(in, out);
    case DType::kInt32:
    case DType::kUInt32:
      return CopyAsBytes<uint32_t>(in, out);
    case DType::kInt64:
    case DType::kUInt64:
      return CopyAsBytes<uint64_t>(in, out);
    case DType::kFloat32:
      return CopyAsBytes<float>(in, out);
    case DType::kFloat64:
      return CopyAsBytes<double>(in, out);
    default:
      return false;
  }
}

template <typename Sample>
void DivideByAlpha(const Pixels& pixels, int64_t colors) {
  constexpr uint32_t kFull = std::numeric_limits<Sample>::max();
  for (int64_t y = 0; y < pixels.size.height; ++y) {
    auto* pixel = reinterpret_cast<Sample*>(pixels.row(y));
    for (int64_t x = 0; x < pixels.size.width; ++x, pixel += colors + 1) {
      const uint32_t alpha = pixel[colors];
      for (int64_t i = 0; i < colors; ++i)
        pixel[i] = alpha == 0 ? 0 : std::min(pixel[i] * kFull / alpha, kFull);
    }
  }
}

}  // namespace

RasterImage::RasterImage(std::string_view name, ImageMode mode)
    : name_(name), mode_(mode) {
  uint8_t level = 0;
  for (Rgba& color : palette_) {
    color = {level, level, level, 255};
    ++level;
  }
}

PixelFormat RasterImage::format() const {
  if (mode_ == ImageMode::kUnchanged)
    return {samples_.channels(), samples_.dtype};
  return {mode_ == ImageMode::kRgba ? 4 : 3};
}

StoredMode RasterImage::stored_mode() const {
  const auto name = [this]() -> std::string_view {
    switch (samples_.model) {
      case ColorModel::kGrey:
        if (samples_.alpha) return "LA";
        return samples_.bilevel ? "1" : "L";
      case ColorModel::kPalette:
        return samples_.alpha ? "PA" : "P";
      case ColorModel::kRgb:
        return samples_.alpha ? "RGBA" : "RGB";
      case ColorModel::kCmyk:
        return "CMYK";
      default:
        return "multiband";
    }
  };
  return {name(), samples_.dtype};
}

Pixels RasterImage::Decode(const Region& region, BufferPool& pool) {
  if (mode_ == ImageMode::kUnchanged) return ReadSamples(region, pool);
  if (samples_.model == ColorModel::kBands) {
    FailArgument(
        "The {} image has {} bands, and does not say which are its colours. "
        "Give mode='unchanged' for them all.",
        name_, samples_.colors);
  }
  // Whether wider samples can be narrowed must not depend on the crop.
  Pixels in =
      samples_.dtype == DType::kUInt8
          ? ReadSamples(region, pool)
          : ToBytes(ReadSamples(Region::All(size()), pool), pool).Part(region);
  const size_t channels = format().channels;
  if (samples_.model == ColorModel::kRgb && in.channels == channels) return in;
  Pixels out = Pixels::Allocate(in.size, channels, pool);
  for (int64_t y = 0; y < in.size.height; ++y) {
    channels == 3 ? ConvertRow<3>(in.row(y), in.size.width, out.row(y))
                  : ConvertRow<4>(in.row(y), in.size.width, out.row(y));
  }
  return out;
}

Pixels RasterImage::ToBytes(const Pixels& in, BufferPool& pool) const {
  if (samples_.dtype == DType::kUInt16) {
    return HighBytes(name_, in, samples_.colors,
                     samples_.model == ColorModel::kGrey, pool);
  }
  Pixels out = Pixels::Allocate(in.size, samples_.channels(), pool);
  if (!CopyAsBytes(samples_.dtype, in, out)) {
    FailArgument(
        "The {} image has {} values that 8 bits cannot hold. Give "
        "mode='unchanged' for them.",
        name_, DTypeName(samples_.dtype));
  }
  return out;
}

template <size_t Channels>
void RasterImage::ConvertRow(const uint8_t* in, int64_t width,
                             uint8_t* out) const {
  const SampleFormat from = samples_;
  for (int64_t x = 0; x < width; ++x, in += from.channels(), out += Channels) {
    Rgba color = {0, 0, 0, 255};
    if (from.colors == 1) {
      color = palette_[*in];
    } else if (from.model == ColorModel::kRgb) {
      std::memcpy(color.data(), in, 3);
    } else {
      for (int ink = 0; ink < 3; ++ink)
        color[ink] = ((255 - in[ink]) * (255 - in[3]) + 127) / 255;
    }
    if (from.alpha) color[3] = in[from.colors];
    std::memcpy(out, color.data(), Channels);
  }
}

Pixels HighBytes(std::string_view format, const Pixels& in, size_t colors,
                 bool grey, BufferPool& pool) {
  const int min_peak = grey ? 1 << 14 : 1 << 8;
  Pixels out = Pixels::Allocate(in.size, in.channels / 2, pool);
  int peak = 0;
  for (size_t i = 0; i < out.size.height * out.stride; ++i) {
    out.data[i] = in.data[2 * i + 1];
    if (i % out.channels < colors)
      peak = std::max(peak, out.data[i] << 8 | in.data[2 * i]);
  }
  if (peak > 0 && peak < min_peak) {
    FailArgument(
        "The {} image has 16 bits, but no value above {}, so little or "
        "nothing would be left of it in 8. Give mode='unchanged' for its "
        "values.",
        format, peak);
  }
  return out;
}

void Unpremultiply(const Pixels& pixels, const SampleFormat& samples) {
  if (samples.dtype == DType::kUInt8)
    DivideByAlpha<uint8_t>(pixels, samples.colors);
  if (samples.dtype == DType::kUInt16)
    DivideByAlpha<uint16_t>(pixels, samples.colors);
}

}  // namespace pipeline::internal
