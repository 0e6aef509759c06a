// What an image or a clip is, from its header and without decoding it. The
// functions are thread-safe. They throw the errors that the decoders give for a
// header, and FailedPrecondition in a build without the decoders.

#ifndef PIPELINE_MEDIA_INFO_H_
#define PIPELINE_MEDIA_INFO_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "pipeline/dtype.h"
#include "pipeline/media.h"

namespace pipeline {

// Its views are of constants.
struct ImageInfo {
  // "JPEG", "PNG", "WebP", "GIF", "BMP", "TIFF" or "AVIF".
  std::string_view format{};
  ImageSize size{};  // As DecodeImage gives it by default.
  // "1", "L", "LA", "P", "PA", "RGB", "RGBA" or "CMYK" as in Pillow, or
  // "multiband".
  std::string_view mode{};
  DType dtype = DType::kUInt8;  // With ImageMode::kUnchanged.
  // The EXIF orientation that the option `exif` would undo, from 1 (none) to 8.
  int orientation = 1;
};

ImageInfo InspectImage(std::string_view bytes);

struct AudioInfo {
  std::string_view format{};  // A constant, such as "WAV", "FLAC" or "MP3".
  int64_t rate = 0;
  int64_t channels = 0;
  // A FLAC file that was written to a pipe does not know its length.
  std::optional<int64_t> frames{};
};

AudioInfo InspectAudio(std::string_view bytes);

}  // namespace pipeline

#endif  // PIPELINE_MEDIA_INFO_H_
