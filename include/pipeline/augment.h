// Options of the stages that augment images. They mean what they do in
// torchvision. <pipeline/media.h> explains the common ones, and what an image
// is. `p` is the chance that a stage changes a record.

#ifndef PIPELINE_AUGMENT_H_
#define PIPELINE_AUGMENT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/media.h"

namespace pipeline {

// Each is drawn from its range, and they are applied in a random order. The hue
// is in turns, from -0.5 to 0.5. The others are factors.
struct ColorJitterOptions {
  std::optional<std::pair<double, double>> brightness{};
  std::optional<std::pair<double, double>> contrast{};
  std::optional<std::pair<double, double>> saturation{};
  std::optional<std::pair<double, double>> hue{};
  double p = 1;
  uint64_t seed = 0;
  std::string to{};
};

struct RandomGrayscaleOptions {
  double p = 0.1;
  uint64_t seed = 0;
  std::string to{};
};

struct GaussianBlurOptions {
  std::pair<double, double> sigma = {0.1, 2.0};  // It is drawn from this range.
  double p = 1;
  uint64_t seed = 0;
  std::string to{};
};

// For RandAugment() and TrivialAugment().
struct AutoAugmentOptions {
  int64_t num_magnitude_bins = 31;
  // These two are for shears, shifts and rotations. The fill has a level for
  // each channel, or one for all. By default it is black.
  Interpolation interpolation = Interpolation::kNearest;
  std::vector<int64_t> fill{};
  uint64_t seed = 0;
  std::string boxes{};
  std::vector<std::string> masks{};
  double mask_fill = 0;
  std::string to{};
};

struct RandomEraseOptions {
  double p = 0.5;
  // Bounds on the erased share of the area, and on its height over its width.
  std::pair<double, double> scale = {0.02, 0.33};
  std::pair<double, double> ratio = {0.3, 3.3};
  // For each channel, or one for all. By default it is 0.
  std::vector<double> value{};
  // In its place, each element is random: of the standard normal distribution,
  // or uniform for uint8.
  bool noise = false;
  // Needed only if no stage has set it, and the shape does not tell.
  std::optional<ImageLayout> layout{};
  uint64_t seed = 0;
  std::string to{};
};

}  // namespace pipeline

#endif  // PIPELINE_AUGMENT_H_
