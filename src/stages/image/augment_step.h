// The 14 operations of RandAugment and TrivialAugment, as torchvision has them.

#ifndef PIPELINE_STAGES_IMAGE_AUGMENT_STEP_H_
#define PIPELINE_STAGES_IMAGE_AUGMENT_STEP_H_

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "kernels/warp.h"
#include "pipeline/augment.h"
#include "src/base/random.h"
#include "src/stages/image/adjustment.h"

namespace pipeline::internal {

// What the highest magnitude does.
struct AugmentRanges {
  double shear;
  double shift_x;  // In pixels.
  double shift_y;
  double degrees;
  double factor;  // Its distance from 1.
  int lost_bits;
};

class AugmentStep final : public WholeImageStep {
 public:
  // The options must outlive it.
  AugmentStep(ImageSize size, const AutoAugmentOptions& options)
      : WholeImageStep(size), options_(&options) {}

  // Draws an operation and its sign, and adds it. `magnitude` is a bin.
  void Draw(int64_t magnitude, const AugmentRanges& ranges, Draws& draws);

  Pixels MoveMask(const Pixels& mask, const uint8_t* fill,
                  BufferPool& pool) const override;
  void MoveBox(Box& box) const override;

 private:
  Pixels MakeAll(const Pixels& image, BufferPool& pool) const override;

  const AutoAugmentOptions* options_;
  std::vector<std::variant<Adjustment, Affine>> operations_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_IMAGE_AUGMENT_STEP_H_
