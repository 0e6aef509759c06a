#include <algorithm>
#include <utility>

#include "pipeline/media_info.h"
#include "src/base/fail.h"
#include "src/media/bytes.h"
#include "src/media/image_formats.h"

namespace pipeline {
namespace internal {
namespace {

struct OpenedImage {
  std::string_view format;
  std::unique_ptr<StoredImage> image;
  // TIFF's orientation is part of the format, and Pillow always applies it.
  bool always_upright = false;
};

bool IsTiff(std::string_view bytes) {
  if (!bytes.starts_with("II") && !bytes.starts_with("MM")) return false;
  const uint64_t version = NumberAt(
      bytes, 2, 2, bytes[0] == 'I' ? ByteOrder::kLittle : ByteOrder::kBig);
  return version == 42 || version == 43;  // The second is BigTIFF.
}

OpenedImage OpenByContent(std::string_view bytes, ImageMode mode) {
  if (bytes.starts_with("\xff\xd8"))
    return {"JPEG", OpenJpeg(bytes, JpegScanWorks())};
  if (bytes.starts_with("\x89PNG")) return {"PNG", OpenPng(bytes, mode)};
  if (BytesAt(bytes, 8, 4) == "WEBP") return {"WebP", OpenWebp(bytes, mode)};
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a"))
    return {"GIF", OpenGif(bytes, mode)};
  if (IsBmp(bytes)) return {"BMP", OpenBmp(bytes, mode)};
  if (IsTiff(bytes)) return {"TIFF", OpenTiff(bytes, mode), true};
  if (IsAvif(bytes)) return {"AVIF", OpenAvif(bytes, mode)};
  FailUnknownFormat(bytes, "a JPEG, PNG, WebP, GIF, BMP, TIFF or AVIF image");
}

// Tiles that are no larger than the image cover less than 4 times its area.
void CheckTiles(ImageSize image, ImageSize tile, int64_t max_pixels) {
  CheckPixels("image's tile", tile, max_pixels, "decode_image");
  const auto covered = [](int64_t side, int64_t each) {
    return (side + each - 1) / each * each;
  };
  const ImageSize area = {covered(image.height, tile.height),
                          covered(image.width, tile.width)};
  if (area.height / 2 > max_pixels / ((area.width + 1) / 2))
    CheckPixels("area of the image's tiles", area, max_pixels, "decode_image");
}

// Grey, with Pillow's weights and rounding, or RGBA that is opaque.
class ImageFromRgb : public EncodedImage {
 public:
  ImageFromRgb(std::unique_ptr<EncodedImage> rgb, int64_t channels)
      : rgb_(std::move(rgb)), channels_(channels) {}

  ImageSize size() const override { return rgb_->size(); }
  PixelFormat format() const override { return {channels_}; }

  Pixels Decode(const Region& region, BufferPool& pool) override {
    const Pixels in = rgb_->Decode(region, pool);
    Pixels out = Pixels::Allocate(in.size, channels_, pool);
    for (int64_t y = 0; y < in.size.height; ++y) {
      const uint8_t* rgb = in.row(y);
      uint8_t* next = out.row(y);
      for (int64_t x = 0; x < in.size.width; ++x, rgb += 3) {
        if (channels_ == 1) {
          *next++ =
              (rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16;
        } else {
          next = std::copy_n(rgb, 3, next);
          *next++ = 255;
        }
      }
    }
    return out;
  }

 private:
  std::unique_ptr<EncodedImage> rgb_;
  int64_t channels_;
};

}  // namespace

void RequireCodecs() {}

std::unique_ptr<EncodedImage> OpenImage(std::string_view bytes,
                                        const DecodeImageOptions& options) {
  OpenedImage opened = OpenByContent(bytes, options.mode);
  std::unique_ptr<StoredImage>& image = opened.image;
  const ImageSize size = image->size();
  CheckPixels("image", size, options.max_pixels, "decode_image");
  CheckTiles(size, image->TileSize(), options.max_pixels);
  if (!image->Plausible()) {
    Fail(Code::kDataLoss,
         "The image is cut short, or its header is wrong: {} bytes cannot hold "
         "one that is {} pixels high and {} wide.",
         bytes.size(), size.height, size.width);
  }
  const ImageMode mode = options.mode;
  const bool grey = mode == ImageMode::kGrey ||
                    (mode == ImageMode::kUnchanged && image->IsGrey());
  std::unique_ptr<EncodedImage> shown = options.exif || opened.always_upright
                                            ? Upright(std::move(image))
                                            : std::move(image);
  if (shown->format() != PixelFormat() || !(grey || mode == ImageMode::kRgba))
    return shown;
  return std::make_unique<ImageFromRgb>(std::move(shown), grey ? 1 : 4);
}

bool RunOrJump(std::jmp_buf& jump, const std::function<void()>& work) {
  if (setjmp(jump) != 0) return false;
  work();
  return true;
}

void FailImage(std::string_view format, std::string_view cause) {
  Fail(Code::kDataLoss, "The {} image cannot be decoded: {}.", format, cause);
}

}  // namespace internal

ImageInfo InspectImage(std::string_view bytes) {
  internal::OpenedImage opened =
      internal::OpenByContent(bytes, ImageMode::kUnchanged);
  const internal::StoredMode mode = opened.image->stored_mode();
  ImageInfo info = {opened.format, opened.image->size(), mode.name, mode.dtype};
  if (opened.always_upright) {
    info.size = internal::Upright(std::move(opened.image))->size();
  } else {
    info.orientation = opened.image->Orientation();
  }
  return info;
}

}  // namespace pipeline
