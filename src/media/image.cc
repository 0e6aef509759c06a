#include <algorithm>
#include <utility>

#include "src/base/fail.h"
#include "src/media/bytes.h"
#include "src/media/image_formats.h"
#include "src/media/resized_crop.h"

namespace pipeline::internal {
namespace {

std::unique_ptr<StoredImage> OpenByContent(std::string_view bytes,
                                           ImageMode mode) {
  if (bytes.starts_with("\xff\xd8")) return OpenJpeg(bytes, JpegScanWorks());
  if (bytes.starts_with("\x89PNG")) return OpenPng(bytes, mode);
  if (BytesAt(bytes, 8, 4) == "WEBP") return OpenWebp(bytes, mode);
  FailUnknownFormat(bytes, "a JPEG, PNG or WebP image");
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
  std::unique_ptr<StoredImage> image = OpenByContent(bytes, options.mode);
  const ImageSize size = image->size();
  CheckPixels("image", size, options.max_pixels, "decode_image");
  if (!image->Plausible()) {
    Fail(Code::kDataLoss,
         "The image is cut short, or its header is wrong: {} bytes cannot hold "
         "one that is {} pixels high and {} wide.",
         bytes.size(), size.height, size.width);
  }
  const ImageMode mode = options.mode;
  const bool grey = mode == ImageMode::kGrey ||
                    (mode == ImageMode::kUnchanged && image->IsGrey());
  std::unique_ptr<EncodedImage> shown =
      options.exif ? Upright(std::move(image)) : std::move(image);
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

}  // namespace pipeline::internal
