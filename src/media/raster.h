// Turns an image's stored samples into the pixels of a mode, as Pillow's
// convert() does. It serves the formats whose libraries do not do that.

#ifndef PIPELINE_MEDIA_RASTER_H_
#define PIPELINE_MEDIA_RASTER_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "src/media/image_formats.h"

namespace pipeline::internal {

enum class ColorModel : uint8_t {
  kGrey,
  kPalette,
  kRgb,
  kCmyk,
  kBands,  // Several measurements that are not colours.
};

struct SampleFormat {
  ColorModel model = ColorModel::kRgb;
  int64_t colors = 3;  // Samples in a pixel, without alpha.
  bool alpha = false;  // It follows them.
  DType dtype = DType::kUInt8;
  bool bilevel = false;

  int64_t channels() const { return colors + (alpha ? 1 : 0); }
  size_t bytes() const { return channels() * DTypeSize(dtype); }
};

class RasterImage : public StoredImage {
 public:
  PixelFormat format() const final;
  StoredMode stored_mode() const final;
  Pixels Decode(const Region& region, BufferPool& pool) final;

 protected:
  using Rgba = std::array<uint8_t, 4>;

  // `name` is the format's, for errors.
  RasterImage(std::string_view name, ImageMode mode);

  // As `samples()` describes them, in the machine's byte order. Those of fewer
  // than 8 bits take a byte each.
  virtual Pixels ReadSamples(const Region& region, BufferPool& pool) = 0;

  SampleFormat& samples() { return samples_; }
  const SampleFormat& samples() const { return samples_; }
  // The colour of each index or grey level. It starts as 256 opaque greys.
  std::array<Rgba, 256>& palette() { return palette_; }

  [[noreturn]] void FailDamaged(std::string_view cause) const {
    FailImage(name_, cause);
  }

 private:
  Pixels ToBytes(const Pixels& in, BufferPool& pool) const;
  template <size_t Channels>
  void ConvertRow(const uint8_t* in, int64_t width, uint8_t* out) const;

  std::string_view name_;
  ImageMode mode_;
  SampleFormat samples_;
  std::array<Rgba, 256> palette_{};
};

// The sample `index` of a row whose samples have fewer than 16 `bits`, and are
// packed from each byte's top bit down.
inline unsigned PackedSample(const uint8_t* row, size_t index, int bits) {
  const size_t end = (index + 1) * bits;
  unsigned window = 0;
  for (size_t at = index * bits / 8; at * 8 < end; ++at)
    window = window << 8 | row[at];
  return window >> (-end % 8) & ((1U << bits) - 1);
}

// The high bytes of a whole buffer of 16-bit samples, whose pixels begin with
// `colors` that are not alpha. Refuses an image whose values are all low, such
// as ids or depths.
Pixels HighBytes(std::string_view format, const Pixels& in, size_t colors,
                 bool grey, BufferPool& pool);

// Divides the colours by the alpha that follows them, which was multiplied in.
void Unpremultiply(const Pixels& pixels, const SampleFormat& samples);

}  // namespace pipeline::internal

#endif  // PIPELINE_MEDIA_RASTER_H_
