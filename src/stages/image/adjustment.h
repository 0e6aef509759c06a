// The changes of colour that stages choose from. They give Pillow's pixels.

#ifndef PIPELINE_STAGES_IMAGE_ADJUSTMENT_H_
#define PIPELINE_STAGES_IMAGE_ADJUSTMENT_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "src/stages/image/image_step.h"

namespace pipeline::internal {

// For grey or RGB pixels.
struct Adjustment {
  enum class Kind : uint8_t {
    // The amount of these four is a factor. 1 changes nothing.
    kBrightness,
    kContrast,
    kSaturation,
    kSharpness,
    kHue,        // It is in turns.
    kPosterize,  // It is the number of bits to keep.
    kSolarize,   // It is the lowest level to invert.
    kAutoContrast,
    kEqualize,
  };

  // Whether a pixel's result depends on no other pixel.
  bool IsPointwise() const;
  Pixels Apply(const Pixels& image, BufferPool& pool) const;

  Kind kind;
  float amount = 0;
};

// Some adjustments in turn.
class AdjustmentStep final : public ImageStep {
 public:
  AdjustmentStep(ImageSize size, std::vector<Adjustment> adjustments)
      : ImageStep(size), adjustments_(std::move(adjustments)) {}

  Region Needs(const Region& wanted) const override;
  Pixels Make(const Pixels& needed, const Region& wanted,
              BufferPool& pool) const override;

 private:
  std::vector<Adjustment> adjustments_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_IMAGE_ADJUSTMENT_H_
