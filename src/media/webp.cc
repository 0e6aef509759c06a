#include <webp/decode.h>

#include <new>

#include "src/base/fail.h"
#include "src/media/bytes.h"
#include "src/media/image_formats.h"

namespace pipeline::internal {
namespace {

class WebpImage : public StoredImage {
 public:
  WebpImage(std::string_view bytes, ImageMode mode) : bytes_(bytes) {
    if (NumberAt(bytes, 4, 4) + 8 > bytes.size())
      FailImage("WebP", kImageCutShort);
    if (WebPInitDecoderConfig(&config_) == 0) {
      Fail(Code::kFailedPrecondition, "libwebp does not match its headers.");
    }
    Check(WebPGetFeatures(data(), bytes_.size(), &config_.input));
    if (config_.input.has_animation != 0) {
      FailArgument(
          "The WebP image is animated, and only still ones are decoded.");
    }
    alpha_ = mode == ImageMode::kRgba ||
             (mode == ImageMode::kUnchanged && config_.input.has_alpha != 0);
  }

  ImageSize size() const override {
    return {config_.input.height, config_.input.width};
  }

  PixelFormat format() const override { return {alpha_ ? 4 : 3}; }

  StoredMode stored_mode() const override {
    return {config_.input.has_alpha != 0 ? "RGBA" : "RGB"};
  }

  int Orientation() const override {
    const std::optional<RiffChunk> chunk = FindRiffChunk(bytes_, "EXIF");
    return chunk ? ExifOrientation(chunk->rest.substr(0, chunk->size)) : 1;
  }

  // A lossless image of one colour takes a few bytes at any size. A lossy one
  // spends more than a tenth of a bit on each block of 16 by 16 pixels.
  bool Plausible() const override {
    constexpr int kLossy = 1;
    constexpr uint64_t kMaxPixelsPerByte = 256 * 80;
    return config_.input.format != kLossy ||
           size().height * size().width / kMaxPixelsPerByte <= bytes_.size();
  }

  // All of it: libwebp's own cropping changes the pixels along the edges.
  Pixels Decode(const Region& region, BufferPool& pool) override {
    const Pixels pixels = Pixels::Allocate(size(), format().bytes(), pool);
    config_.output.colorspace = alpha_ ? MODE_RGBA : MODE_RGB;
    config_.output.is_external_memory = 1;
    config_.output.u.RGBA = {pixels.data, static_cast<int>(pixels.stride),
                             pixels.stride * pixels.size.height};
    Check(WebPDecode(data(), bytes_.size(), &config_));
    return pixels.Part(region);
  }

 private:
  static void Check(VP8StatusCode status) {
    if (status == VP8_STATUS_OUT_OF_MEMORY) throw std::bad_alloc();
    if (status != VP8_STATUS_OK) FailImage("WebP", "its data is damaged");
  }

  const uint8_t* data() const {
    return reinterpret_cast<const uint8_t*>(bytes_.data());
  }

  std::string_view bytes_;
  WebPDecoderConfig config_{};
  bool alpha_ = false;
};

}  // namespace

std::unique_ptr<StoredImage> OpenWebp(std::string_view bytes, ImageMode mode) {
  return std::make_unique<WebpImage>(bytes, mode);
}

}  // namespace pipeline::internal
