#include <algorithm>
#include <cstring>
#include <utility>

#include "src/media/bytes.h"
#include "src/media/image_formats.h"

namespace pipeline::internal {

int ExifOrientation(std::string_view tiff) {
  constexpr uint64_t kOrientationTag = 0x112;
  constexpr uint64_t kLongType = 4;
  constexpr size_t kEntryBytes = 12;
  if (tiff.starts_with("Exif")) tiff = BytesAt(tiff, 6);
  const ByteOrder order =
      tiff.starts_with("MM") ? ByteOrder::kBig : ByteOrder::kLittle;
  if (NumberAt(tiff, 2, 2, order) != 42) return 1;
  const uint64_t directory = NumberAt(tiff, 4, 4, order);
  const uint64_t entries = NumberAt(tiff, directory, 2, order);
  for (uint64_t i = 0; i < entries; ++i) {
    const uint64_t at = directory + 2 + i * kEntryBytes;
    if (NumberAt(tiff, at, 2, order) != kOrientationTag) continue;
    const size_t size = NumberAt(tiff, at + 2, 2, order) == kLongType ? 4 : 2;
    const uint64_t value = NumberAt(tiff, at + 8, size, order);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

namespace {

class TurnedImage : public EncodedImage {
 public:
  TurnedImage(std::unique_ptr<StoredImage> stored, int code)
      : stored_(std::move(stored)),
        transposed_(code >= 5),
        bottom_up_(code == 3 || code == 4 || code == 6 || code == 7),
        mirrored_(code == 2 || code == 3 || code == 7 || code == 8) {}

  ImageSize size() const override {
    const ImageSize size = stored_->size();
    return transposed_ ? ImageSize{size.width, size.height} : size;
  }

  PixelFormat format() const override { return stored_->format(); }

  Pixels Decode(const Region& region, BufferPool& pool) override {
    Region part = transposed_ ? Region{region.columns, region.rows} : region;
    if (bottom_up_) part.rows.begin = stored_->size().height - part.rows.end();
    if (mirrored_)
      part.columns.begin = stored_->size().width - part.columns.end();
    const Pixels in = stored_->Decode(part, pool);

    const auto bytes = static_cast<ptrdiff_t>(in.channels);
    const uint8_t* origin = in.row(bottom_up_ ? in.size.height - 1 : 0) +
                            (mirrored_ ? in.row_bytes() - bytes : 0);
    ptrdiff_t down = static_cast<ptrdiff_t>(in.stride) * (bottom_up_ ? -1 : 1);
    ptrdiff_t right = mirrored_ ? -bytes : bytes;
    if (transposed_) std::swap(down, right);
    Pixels out = Pixels::Allocate(region.size(), bytes, pool);
    // In bands, so that the lines that a transposed row reads stay cached.
    constexpr int64_t kBand = 128;
    for (int64_t left = 0; left < out.size.width; left += kBand) {
      const int64_t end = std::min(left + kBand, out.size.width);
      for (int64_t y = 0; y < out.size.height; ++y) {
        uint8_t* row = out.row(y);
        for (int64_t x = left; x < end; ++x) {
          const uint8_t* pixel = origin + (y * down + x * right);
          // A constant size spares the commonest case a call for each pixel.
          bytes == 3 ? std::memcpy(row + x * 3, pixel, 3)
                     : std::memcpy(row + x * bytes, pixel, bytes);
        }
      }
    }
    return out;
  }

 private:
  std::unique_ptr<StoredImage> stored_;
  bool transposed_;
  bool bottom_up_;  // These two are of the stored rows and columns.
  bool mirrored_;
};

}  // namespace

std::unique_ptr<EncodedImage> Upright(std::unique_ptr<StoredImage> image) {
  const int code = image->Orientation();
  if (code == 1) return image;
  return std::make_unique<TurnedImage>(std::move(image), code);
}

}  // namespace pipeline::internal
