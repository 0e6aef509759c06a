// Options of the stages that decode images and arrays, and of those that
// resize and crop images.
//
// The geometric stages take uint8 fields of height by width by channels, or of
// height by width. Their option `boxes` names a float32 [N, 4] field of x1, y1,
// x2, y2 in pixels, which moves with the image. A crop clips the boxes and
// drops none, so that their labels stay aligned. `masks` names fields of any
// numbers with the image's height and width, which move likewise. They take the
// nearest pixel, so that ids stay ids.

#ifndef PIPELINE_MEDIA_H_
#define PIPELINE_MEDIA_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/audio.h"  // IWYU pragma: export
#include "pipeline/dtype.h"
#include "pipeline/tensor.h"

namespace pipeline {

struct ImageSize {
  int64_t height = 0;
  int64_t width = 0;

  bool operator==(const ImageSize&) const = default;
};

enum class ImageMode : uint8_t {
  kRgb,
  kGrey,  // With no axis of channels.
  kRgba,
  // As it is stored: a palette's indices, uint16 for 16 bits, and no axis for a
  // single channel. The first image of a pass settles the dtype and the
  // channels, so the fields are known only once it has been read.
  kUnchanged,
};

struct DecodeImageOptions {
  bool exif = false;  // Turn the image upright, as its EXIF orientation says.
  int64_t max_pixels = int64_t{1} << 28;
  ImageMode mode = ImageMode::kRgb;
};

// What every record must have. The first record settles what is left out, and
// then the fields are known only once it has been read.
struct DecodeNpyOptions {
  std::optional<DType> dtype{};
  std::optional<Shape> shape{};  // -1 for a size that varies.
};

// Give either `size` or `shorter`.
struct ResizeOptions {
  std::optional<ImageSize> size{};
  // The shorter side's length, with the aspect ratio kept. It is less where the
  // longer side would exceed `max_longer`.
  std::optional<int64_t> shorter{};
  std::optional<int64_t> max_longer{};
  std::string boxes{};
  int64_t max_pixels = int64_t{1} << 28;  // Of the result.
  std::vector<std::string> masks{};
};

struct CenterCropOptions {
  std::string boxes{};
  std::vector<std::string> masks{};
};

struct RandomResizedCropOptions {
  // Bounds on the crop's share of the area, and on its width over its height.
  std::pair<double, double> scale = {0.08, 1.0};
  std::pair<double, double> ratio = {3.0 / 4, 4.0 / 3};
  uint64_t seed = 0;
  std::string boxes{};
  std::vector<std::string> masks{};
};

struct RandomFlipOptions {
  double p = 0.5;  // The chance of a flip.
  uint64_t seed = 0;
  std::string boxes{};
  std::vector<std::string> masks{};
};

// The order of an image's axes: height, width and channels.
enum class ImageLayout : uint8_t { kHWC, kCHW };

struct NormalizeOptions {
  ImageLayout layout = ImageLayout::kHWC;  // The result's.
  // What the values are divided by first. By default it is 255 for uint8, and
  // for floats that were cast from that, unless the means are plainly of such
  // levels themselves. It is 1 for other floats. A doubtful case is an error.
  std::optional<double> scale{};
};

}  // namespace pipeline

#endif  // PIPELINE_MEDIA_H_
