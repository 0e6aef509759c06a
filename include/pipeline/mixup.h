// The options of Dataset::Mixup(): MixUp and CutMix, with soft labels.
//
// Each batch draws one weight, lambda, from Beta(alpha, alpha), and each image
// is paired with the one before it, the first with the last. MixUp makes it
// lambda * own + (1 - lambda) * partner. CutMix pastes a box of the partner
// over it, and lambda becomes the share that is left of the image. The labels
// are mixed by the same weight.

#ifndef PIPELINE_MIXUP_H_
#define PIPELINE_MIXUP_H_

#include <cstdint>
#include <optional>

#include "pipeline/media.h"

namespace pipeline {

struct MixupOptions {
  // Needed if the labels are indices of classes.
  std::optional<int64_t> num_classes{};
  // For MixUp and for CutMix. 0 turns that one off. By default `alpha` is 1,
  // unless `cutmix_alpha` is above 0: then both are used only if it is given.
  std::optional<double> alpha{};
  double cutmix_alpha = 0;
  double p = 1;           // The chance that a batch is mixed at all.
  double switch_p = 0.5;  // The chance of CutMix, if both are on.
  // The share of each label that is spread evenly over all classes.
  double label_smoothing = 0;
  uint64_t seed = 0;
  // For CutMix, if neither an earlier stage nor the shape tells.
  std::optional<ImageLayout> layout{};
};

}  // namespace pipeline

#endif  // PIPELINE_MIXUP_H_
