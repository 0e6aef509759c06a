// The boxes and masks that move with an image.

#ifndef PIPELINE_STAGES_IMAGE_ANNOTATIONS_H_
#define PIPELINE_STAGES_IMAGE_ANNOTATIONS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "src/engine/transform.h"
#include "src/media/cut.h"

namespace pipeline::internal {

// What a stage that moves an image was told, and what is known of that image.
struct MovedImage {
  std::string name;
  std::string boxes;
  std::vector<std::string> masks;
  Role role;  // Before the stage.
  // If the stage moves it by chance: the stage's type and seed.
  std::optional<std::pair<std::string, uint64_t>> draw{};

  // The end of an op's arguments.
  std::string Describe() const;
  // Throws InvalidArgument if another field has had the same draw, as a mask
  // has that was meant to move alike.
  void UpdateRoles(Roles& roles) const;
  // For OpTraits::Order. A mask counts like the stage of its own that it had
  // in format version 1, so that the later stages keep their numbers.
  int draws() const { return draw ? 1 + static_cast<int>(masks.size()) : 0; }
};

// What happens to one row's image.
struct Motion {
  Cut cut;
  bool mirrored = false;  // If so, the cut changes nothing.
};

class ImageAnnotations : private RowVisitor {
 public:
  // Throws InvalidArgument if they do not fit the fields, or if any would be
  // left behind. Gives the masks in `fields` the `size` that the image gets, if
  // that changes; -1 by -1 if it varies. If the stage `crops`, boxes are
  // clipped.
  ImageAnnotations(const OpInfo& op, const MovedImage& image,
                   std::optional<ImageSize> size, bool crops, Schema& fields);

  bool empty() const { return !boxes_ && masks_.empty(); }
  // `motions` has one for each row that is not a tombstone, at its index.
  void Move(Block& block, const std::vector<Motion>& motions,
            BufferPool& pool) const;

 private:
  struct AnnotationField {
    size_t index;
    Field from;
    Field to;
  };

  void MoveBoxes(Block& block, const AnnotationField& boxes,
                 const std::vector<Motion>& motions, BufferPool& pool) const;
  void MoveMask(Block& block, const AnnotationField& mask,
                const std::vector<Motion>& motions, BufferPool& pool) const;

  bool crops_;
  bool boxes_are_new_;  // No stage has checked them.
  std::optional<AnnotationField> boxes_;
  std::vector<AnnotationField> masks_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_IMAGE_ANNOTATIONS_H_
