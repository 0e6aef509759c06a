// What the stages that work on images ask of their input.

#ifndef PIPELINE_STAGES_IMAGE_PIXELS_H_
#define PIPELINE_STAGES_IMAGE_PIXELS_H_

#include <span>
#include <string>

#include "src/base/fail.h"
#include "src/engine/transform_op.h"

namespace pipeline::internal {

template <>
inline constexpr auto kChoices<ImageLayout> = std::array{"HWC", "CHW"};

// Whether it can be an image, or a clip of them.
inline bool HasImageRank(const Field& field) {
  return field.shape.size() >= 2 && field.shape.size() <= 4;
}

// The shape without a clip's axis of frames.
inline std::span<const int64_t> FrameShape(std::span<const int64_t> shape) {
  return shape.size() == 4 ? shape.subspan(1) : shape;
}

// For a shape whose channels come last.
inline int64_t ChannelsOf(std::span<const int64_t> shape) {
  return shape.size() > 2 ? shape.back() : 1;
}

// Whether an image of this shape, in which -1 is any size, may have its
// channels first: it has few rows, and more than four values for each pixel.
inline bool MayHaveChannelsFirst(std::span<const int64_t> shape,
                                 const Role& role) {
  if (role.image.layout) return role.image.layout == ImageLayout::kCHW;
  shape = FrameShape(shape);
  return shape.size() == 3 &&
         (shape[0] <= 4 && shape[0] != 0 && shape[0] != 2) &&
         (shape[2] > 4 || shape[2] < 0);
}

// Throws InvalidArgument if the shape is known enough to show that.
inline void RefuseChannelsFirst(const std::string& name,
                                std::span<const int64_t> shape,
                                const Role& role) {
  if (!MayHaveChannelsFirst(shape, role) ||
      (!role.image.layout && (FrameShape(shape)[0] < 0 || shape.back() < 0)))
    return;
  FailArgument(
      "The image {} has the shape {}, so its channels seem to come first. This "
      "needs [{}H, W, C]: transpose it, and have normalize give layout='CHW'.",
      Quote(name), ShapeString({shape.begin(), shape.end()}),
      shape.size() == 4 ? "T, " : "");
}

// Throws InvalidArgument if the op's rows are batches. A batch of grey images
// would pass for one image in colour, and any other for a clip.
inline void RefuseBatches(const Op& input) {
  const Op* op = &input;
  while (op->traits().rows == RowMapping::kForwards ||
         TransformOp::IfFusable(*op) != nullptr) {
    op = &op->input();
  }
  if (!op->traits().collates()) return;
  FailArgument("This works on single images, so it must come before {}.",
               op->info().label());
}

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_IMAGE_PIXELS_H_
