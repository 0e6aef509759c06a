// One decoder per image format. Each gives the pixels as they are stored.

#ifndef PIPELINE_MEDIA_IMAGE_FORMATS_H_
#define PIPELINE_MEDIA_IMAGE_FORMATS_H_

#include <csetjmp>
#include <functional>
#include <memory>
#include <string_view>

#include "src/media/media.h"

namespace pipeline::internal {

class StoredImage : public EncodedImage {
 public:
  // The TIFF structure that holds its EXIF tags, or nothing.
  virtual std::string_view Exif() const = 0;
  // Whether the file has bytes enough for its size, however well they compress.
  virtual bool Plausible() const = 0;
  // Whether it is stored with one channel, though format() may say RGB.
  virtual bool IsGrey() const { return false; }
};

// Whether JpegScan may stand in for a part of the libjpeg that is loaded.
bool JpegScanWorks();

// Each gives RGB for a mode that it does not have itself.
std::unique_ptr<StoredImage> OpenJpeg(std::string_view bytes, bool own_scan);
std::unique_ptr<StoredImage> OpenPng(std::string_view bytes, ImageMode mode);
std::unique_ptr<StoredImage> OpenWebp(std::string_view bytes, ImageMode mode);

// The image as its EXIF orientation says that it should be shown.
std::unique_ptr<EncodedImage> Upright(std::unique_ptr<StoredImage> image);

// For C libraries whose error handlers must not return. False if `work` ended
// in a longjmp to `jump`, so it must hold nothing that has a destructor.
bool RunOrJump(std::jmp_buf& jump, const std::function<void()>& work);

[[noreturn]] void FailImage(std::string_view format, std::string_view cause);

}  // namespace pipeline::internal

#endif  // PIPELINE_MEDIA_IMAGE_FORMATS_H_
