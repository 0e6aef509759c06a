// What one stage does to one image, once all its random choices are made.

#ifndef PIPELINE_STAGES_IMAGE_IMAGE_STEP_H_
#define PIPELINE_STAGES_IMAGE_IMAGE_STEP_H_

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "src/media/pixels.h"

namespace pipeline::internal {

using Box = std::array<float, 4>;  // x1, y1, x2, y2.

class ImageStep {
 public:
  virtual ~ImageStep() = default;

  ImageSize size() const { return size_; }  // The result's.

  // The part of the input that a part of the result depends on. It is not
  // empty.
  virtual Region Needs(const Region& wanted) const = 0;
  // That part of the result, from the pixels that it Needs(). It may be a view
  // of them, and does not change them.
  virtual Pixels Make(const Pixels& needed, const Region& wanted,
                      BufferPool& pool) const = 0;

  // For a step that moves pixels. Each byte of a mask's pixel counts as a
  // channel, and `fill` is one such pixel.
  virtual Pixels MoveMask(const Pixels& mask, const uint8_t* /*fill*/,
                          BufferPool& /*pool*/) const {
    return mask;
  }
  virtual void MoveBox(Box& /*box*/) const {}

 protected:
  explicit ImageStep(ImageSize size) : size_(size) {}

 private:
  ImageSize size_;
};

// Null for a stage that leaves the image as it is.
using StepPtr = std::shared_ptr<const ImageStep>;

// A step that keeps the size, and makes all pixels at once.
class WholeImageStep : public ImageStep {
 public:
  Region Needs(const Region& /*wanted*/) const final {
    return Region::All(size());
  }
  Pixels Make(const Pixels& needed, const Region& wanted,
              BufferPool& pool) const final {
    return MakeAll(needed, pool).Part(wanted);
  }

 protected:
  using ImageStep::ImageStep;

 private:
  virtual Pixels MakeAll(const Pixels& image, BufferPool& pool) const = 0;
};

// The pixel of an option that has a level for each channel, or one for all.
// Without any, it is black.
inline std::vector<uint8_t> FillPixel(std::span<const int64_t> levels,
                                      size_t channels) {
  std::vector<uint8_t> pixel(channels);
  for (size_t c = 0; c < channels && !levels.empty(); ++c)
    pixel[c] = levels[c % levels.size()];
  return pixel;
}

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_IMAGE_IMAGE_STEP_H_
