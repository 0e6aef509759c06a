// What a geometric stage does to one image.

#ifndef PIPELINE_MEDIA_RESIZED_CROP_H_
#define PIPELINE_MEDIA_RESIZED_CROP_H_

#include <cstdint>
#include <span>

#include "src/media/pixels.h"

namespace pipeline::internal {

// A region of an image, and the size to resize it to. If it is not resized, the
// region may reach beyond the image, where there are zeros.
struct ResizedCrop {
  ImageSize image;
  Region region;
  ImageSize size;

  // The part of the image that a part of the result depends on.
  Region Needs(const Region& wanted) const;
  // That part of the result, from the pixels that it Needs().
  Pixels Make(const Pixels& needed, const Region& wanted,
              BufferPool& pool) const;
  // Maps boxes of x1, y1, x2, y2 into the result, and clips them if `clip`.
  void Move(std::span<float> boxes, bool clip) const;
};

// Each throws InvalidArgument if the options cannot be met.
ResizedCrop PlanResize(ImageSize image, const ResizeOptions& options);
ResizedCrop PlanCenterCrop(ImageSize image, ImageSize size);
ResizedCrop PlanRandomCrop(ImageSize image, ImageSize size,
                           const RandomResizedCropOptions& options,
                           uint64_t key);

// Throws InvalidArgument, naming `stage`'s option, if `what` is too large.
void CheckPixels(const char* what, ImageSize size, int64_t max_pixels,
                 const char* stage);

}  // namespace pipeline::internal

#endif  // PIPELINE_MEDIA_RESIZED_CROP_H_
