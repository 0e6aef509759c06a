// Options of the stages that decode images and arrays, and of those that
// resize and crop images.
//
// The geometric stages take uint8 fields of [H, W, C] or [H, W], or clips of
// [T, H, W, C], whose frames all get the same draw. These options are common:
//
//   to         A new field for the result. The input is then kept.
//   boxes      A float32 [N, 4] field of x1, y1, x2, y2 in pixels, which moves
//              with the image. A crop clips the boxes and drops none, so that
//              their labels stay aligned. A clip's may be [T, N, 4].
//   masks      Fields of any numbers with the image's height and width, which
//              move likewise. They take the nearest pixel, so ids stay ids.
//   mask_fill  A mask's value where the result lies beyond the image.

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
  std::string to{};
};

// What every record must have. The first record settles what is left out, and
// then the fields are known only once it has been read.
struct DecodeNpyOptions {
  std::optional<DType> dtype{};
  std::optional<Shape> shape{};  // -1 for a size that varies.
};

// As in Pillow. The first two are antialiased when they shrink an image.
enum class Interpolation : uint8_t { kBilinear, kBicubic, kNearest };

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
  Interpolation interpolation = Interpolation::kBilinear;
  std::string to{};
};

struct CenterCropOptions {
  std::string boxes{};
  std::vector<std::string> masks{};
  double mask_fill = 0;
  std::string to{};
};

// What lies beyond an image of the pixels 1 2 3, two to each side.
enum class PaddingMode : uint8_t {
  kConstant,   // The fill.
  kEdge,       // 1 1 [1 2 3] 3 3
  kReflect,    // 3 2 [1 2 3] 2 1
  kSymmetric,  // 2 1 [1 2 3] 3 2
};

struct RandomCropOptions {
  // For all sides; for the left and right, and the top and bottom; or for the
  // left, top, right and bottom.
  std::vector<int64_t> padding{};
  // Pads an image that is still too small, which is otherwise an error.
  bool pad_if_needed = false;
  // A level for each channel, or one for all. By default it is black.
  std::vector<int64_t> fill{};
  PaddingMode padding_mode = PaddingMode::kConstant;
  uint64_t seed = 0;
  std::string boxes{};
  std::vector<std::string> masks{};
  double mask_fill = 0;
  std::string to{};
};

struct RandomResizedCropOptions {
  // Bounds on the crop's share of the area, and on its width over its height.
  std::pair<double, double> scale = {0.08, 1.0};
  std::pair<double, double> ratio = {3.0 / 4, 4.0 / 3};
  uint64_t seed = 0;
  std::string boxes{};
  std::vector<std::string> masks{};
  Interpolation interpolation = Interpolation::kBilinear;
  std::string to{};
};

struct RandomFlipOptions {
  double p = 0.5;  // The chance of a flip.
  uint64_t seed = 0;
  std::string boxes{};
  std::vector<std::string> masks{};
  std::string to{};
};

// The order of an image's axes: height, width and channels.
enum class ImageLayout : uint8_t { kHWC, kCHW };

struct NormalizeOptions {
  ImageLayout layout = ImageLayout::kHWC;  // The result's.
  // What the values are divided by first. By default it is 255 for uint8, and
  // for floats that were cast from that, unless the means are plainly of such
  // levels themselves. It is 1 for other floats. A doubtful case is an error.
  std::optional<double> scale{};
  std::string to{};
};

}  // namespace pipeline

#endif  // PIPELINE_MEDIA_H_
