// The step of the stages that crop, pad and resize.

#ifndef PIPELINE_STAGES_IMAGE_CROP_STEP_H_
#define PIPELINE_STAGES_IMAGE_CROP_STEP_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "src/stages/image/image_step.h"

namespace pipeline::internal {

// None for the nearest pixel.
std::optional<Filter> FilterOf(Interpolation interpolation);

// A region of an image, and the size to resize it to. If it is not resized, the
// region may reach beyond the image, into padding.
struct ResizedCrop {
  ImageSize image;
  Region region;
  ImageSize size;
  Interpolation interpolation = Interpolation::kBilinear;
  bool clips_boxes = true;
  PaddingMode padding_mode = PaddingMode::kConstant;
  std::span<const int64_t> fill{};  // As for FillPixel().
};

class CropStep final : public ImageStep {
 public:
  explicit CropStep(const ResizedCrop& crop);

  Region Needs(const Region& wanted) const override;
  Pixels Make(const Pixels& needed, const Region& wanted,
              BufferPool& pool) const override;
  Pixels MoveMask(const Pixels& mask, const uint8_t* fill,
                  BufferPool& pool) const override;
  void MoveBox(Box& box) const override;

 private:
  // For each row and column of the result: the image's that it copies, or -1.
  struct Sources {
    std::vector<int64_t> rows;
    std::vector<int64_t> columns;
  };

  Sources FindSources() const;

  ResizedCrop crop_;
  std::optional<Filter> filter_;    // If it blends pixels.
  std::optional<Sources> sources_;  // If it picks them. Else it is a view.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_IMAGE_CROP_STEP_H_
