// One decoder per image format. Each gives the pixels as they are stored.
//
// An image whose file is too small for the size in its header is refused before
// memory is taken for it. Lossless WebP, arithmetic JPEG, AVIF, a GIF's canvas,
// run-length BMP and some TIFF compressions can hold any size in a few bytes,
// so only max_pixels bounds them. It also bounds a tile or a frame that is
// larger than its image.

#ifndef PIPELINE_MEDIA_IMAGE_FORMATS_H_
#define PIPELINE_MEDIA_IMAGE_FORMATS_H_

#include <csetjmp>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "src/media/media.h"

namespace pipeline::internal {

// The most bytes that one byte of each can hold.
inline constexpr uint64_t kBestDeflateRatio = 1032;
inline constexpr uint64_t kBestLzwRatio = 4096;

inline constexpr std::string_view kImageCutShort = "it is cut short";

// As in ImageInfo.
struct StoredMode {
  std::string_view name;
  DType dtype = DType::kUInt8;
};

class StoredImage : public EncodedImage {
 public:
  virtual StoredMode stored_mode() const = 0;
  // As EXIF numbers it, from 1 to 8.
  virtual int Orientation() const { return 1; }
  // Of the parts that are decoded one by one. They may reach beyond the image.
  virtual ImageSize TileSize() const { return size(); }
  // Whether the file has bytes enough for its size, however well they compress.
  virtual bool Plausible() const = 0;
  // Whether it is stored with one channel, though format() may say RGB.
  virtual bool IsGrey() const { return false; }
};

// Whether JpegScan may stand in for a part of the libjpeg that is loaded.
bool JpegScanWorks();

bool IsBmp(std::string_view bytes);
bool IsAvif(std::string_view bytes);

// Each gives RGB for a mode that it does not have itself.
std::unique_ptr<StoredImage> OpenJpeg(std::string_view bytes, bool own_scan);
std::unique_ptr<StoredImage> OpenPng(std::string_view bytes, ImageMode mode);
std::unique_ptr<StoredImage> OpenWebp(std::string_view bytes, ImageMode mode);
std::unique_ptr<StoredImage> OpenGif(std::string_view bytes, ImageMode mode);
std::unique_ptr<StoredImage> OpenBmp(std::string_view bytes, ImageMode mode);
std::unique_ptr<StoredImage> OpenTiff(std::string_view bytes, ImageMode mode);
std::unique_ptr<StoredImage> OpenAvif(std::string_view bytes, ImageMode mode);

// From the TIFF structure that holds EXIF tags. It is 1 if they are absent or
// make no sense, as it is to viewers.
int ExifOrientation(std::string_view tiff);

// The image as its EXIF orientation says that it should be shown.
std::unique_ptr<EncodedImage> Upright(std::unique_ptr<StoredImage> image);

// For C libraries whose error handlers must not return. False if `work` ended
// in a longjmp to `jump`, so it must hold nothing that has a destructor.
bool RunOrJump(std::jmp_buf& jump, const std::function<void()>& work);

[[noreturn]] void FailImage(std::string_view format, std::string_view cause);

}  // namespace pipeline::internal

#endif  // PIPELINE_MEDIA_IMAGE_FORMATS_H_
