// The boxes and masks that move with an image.

#ifndef PIPELINE_STAGES_IMAGE_ANNOTATIONS_H_
#define PIPELINE_STAGES_IMAGE_ANNOTATIONS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "src/engine/transform_op.h"
#include "src/stages/image/image_step.h"

namespace pipeline::internal {

// The fields that a stage moves together.
struct MovedImage {
  // From arguments that have a `field`, and `options` with the others.
  static MovedImage Of(const auto& args) {
    MovedImage image{args.field, args.options.to, args.options.boxes,
                     args.options.masks};
    if constexpr (requires { args.options.mask_fill; })
      image.mask_fill = args.options.mask_fill;
    if (image.to == image.name) image.to.clear();
    return image;
  }

  // Declares the move. `draw` is the stage's type and seed, if it moves the
  // image by chance. Throws InvalidArgument if another field has had the same
  // draw, as a mask has that was meant to move alike.
  void Declare(Declaration& op,
               std::optional<std::pair<std::string, uint64_t>> draw = {}) const;

  std::string name;
  std::string to;
  std::string boxes;
  std::vector<std::string> masks;
  double mask_fill = 0;
};

// What happens to one row's image, or to each frame of its clip.
struct Motion {
  ImageSize image;
  StepPtr step;
};

class ImageAnnotations {
 public:
  // Throws InvalidArgument if they do not fit the fields, or if any would be
  // left behind. Gives the masks' fields the `size` that the image gets, if
  // that changes; -1 by -1 if it varies.
  ImageAnnotations(const MovedImage& image, std::optional<ImageSize> size,
                   TransformSetup& setup);

  bool empty() const { return !boxes_ && masks_.empty(); }
  // `motions` has one for each row that is not a tombstone, at its index.
  void Move(Block& block, const std::vector<Motion>& motions,
            TransformContext& context) const;

 private:
  struct BoxesField {
    size_t index;
    Field field;
    bool is_new;  // No stage has moved them.
  };
  struct MaskField {
    size_t index;
    Field from;
    Field to;
    size_t height_axis;  // 1 if it has a mask for each frame, and else 0.
    Tensor fill;
  };

  static void MoveBoxes(Block& block, const BoxesField& boxes,
                        const std::vector<Motion>& motions,
                        TransformContext& context);
  static void MoveMask(Block& block, const MaskField& mask,
                       const std::vector<Motion>& motions,
                       TransformContext& context);

  std::optional<BoxesField> boxes_;
  std::vector<MaskField> masks_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_IMAGE_ANNOTATIONS_H_
