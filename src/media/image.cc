#include <utility>

#include "src/core/fail.h"
#include "src/media/bytes.h"
#include "src/media/cut.h"
#include "src/media/image_formats.h"

namespace pipeline::internal {
namespace {

std::unique_ptr<StoredImage> OpenByContent(std::string_view bytes) {
  if (bytes.starts_with("\xff\xd8")) return OpenJpeg(bytes, JpegScanWorks());
  if (bytes.starts_with("\x89PNG")) return OpenPng(bytes);
  if (BytesAt(bytes, 8, 4) == "WEBP") return OpenWebp(bytes);
  FailUnknownFormat(bytes, "a JPEG, PNG or WebP image");
}

}  // namespace

void RequireCodecs() {}

std::unique_ptr<EncodedImage> OpenImage(std::string_view bytes,
                                        const DecodeImageOptions& options) {
  std::unique_ptr<StoredImage> image = OpenByContent(bytes);
  const ImageSize size = image->size();
  CheckPixels("image", size, options.max_pixels, "decode_image");
  if (!image->Plausible()) {
    Fail(Code::kDataLoss,
         "The image is cut short, or its header is wrong: {} bytes cannot hold "
         "one that is {} pixels high and {} wide.",
         bytes.size(), size.height, size.width);
  }
  if (options.exif) return Upright(std::move(image));
  return image;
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
