// The boxes and masks that move with an image.

#ifndef PIPELINE_STAGES_IMAGE_ANNOTATIONS_H_
#define PIPELINE_STAGES_IMAGE_ANNOTATIONS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "src/engine/transform_op.h"
#include "src/media/resized_crop.h"

namespace pipeline::internal {

// The fields that a stage moves together.
struct MovedImage {
  // From arguments that have a `field`, and `options` with the other two.
  static MovedImage Of(const auto& args) {
    return {args.field, args.options.boxes, args.options.masks};
  }

  // Declares the move. `draw` is the stage's type and seed, if it moves the
  // image by chance. Throws InvalidArgument if another field has had the same
  // draw, as a mask has that was meant to move alike.
  void Declare(Declaration& op,
               std::optional<std::pair<std::string, uint64_t>> draw = {}) const;

  std::string name;
  std::string boxes;
  std::vector<std::string> masks;
};

// What happens to one row's image.
struct Motion {
  ResizedCrop crop;
  bool mirrored = false;  // If so, the crop changes nothing.
};

class ImageAnnotations {
 public:
  // Throws InvalidArgument if they do not fit the fields, or if any would be
  // left behind. Gives the masks' fields the `size` that the image gets, if
  // that changes; -1 by -1 if it varies. If the stage `crops`, boxes are
  // clipped.
  ImageAnnotations(const MovedImage& image, std::optional<ImageSize> size,
                   bool crops, TransformSetup& setup);

  bool empty() const { return !boxes_ && masks_.empty(); }
  // `motions` has one for each row that is not a tombstone, at its index.
  void Move(Block& block, const std::vector<Motion>& motions,
            TransformContext& context) const;

 private:
  struct AnnotationField {
    size_t index;
    Field from;
    Field to;
  };

  void MoveBoxes(Block& block, const AnnotationField& boxes,
                 const std::vector<Motion>& motions,
                 TransformContext& context) const;
  void MoveMask(Block& block, const AnnotationField& mask,
                const std::vector<Motion>& motions,
                TransformContext& context) const;

  bool crops_;
  bool boxes_are_new_;  // No stage has checked them.
  std::optional<AnnotationField> boxes_;
  std::vector<AnnotationField> masks_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_IMAGE_ANNOTATIONS_H_
