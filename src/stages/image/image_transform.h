// Neighbouring stages that decode, crop and resize one field run as one. Each
// says what it would do to every image; then only the pixels that the last one
// needs are made, an image at a time. The bytes are those of separate stages.

#ifndef PIPELINE_STAGES_IMAGE_IMAGE_TRANSFORM_H_
#define PIPELINE_STAGES_IMAGE_IMAGE_TRANSFORM_H_

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "src/base/fail.h"
#include "src/engine/transform_op.h"
#include "src/media/media.h"
#include "src/media/resized_crop.h"

namespace pipeline::internal {

// How one row's image is to be made.
struct ImagePlan {
  std::unique_ptr<EncodedImage> encoded;
  Pixels pixels;  // If it is not encoded.
  std::vector<ResizedCrop> crops;

  ImageSize size() const {
    if (!crops.empty()) return crops.back().size;
    return encoded ? encoded->size() : pixels.size;
  }
};

// The op of an ImageTransform. It joins those of its field just before it.
class ImageOp final : public TransformOp {
 public:
  ImageOp(OpInfo info, OpPtr input, TransformSpec spec);

  void Apply(Block& block, Context& pass, int64_t epoch) const override;
  const Op& feeder() const override { return members_.front()->input(); }

 private:
  std::vector<const ImageOp*> members_;  // The last is itself.
};

// It must declare its image as Declaration::field.
class ImageTransform : public Transform {
 public:
  using OpClass = ImageOp;

  // Adds to the rows' plans, or starts them if there are none.
  virtual void Plan(Block& block, TransformContext& context,
                    std::vector<ImagePlan>& plans) const = 0;
  // For the transform that started them: makes the images, which fit `output`.
  // `meters` are those of the ops that planned them, if there are several.
  void Render(Block& block, const Schema& output, std::vector<ImagePlan>& plans,
              TransformContext& context,
              std::span<OpMeter* const> meters = {}) const;

  void Apply(Block& block, TransformContext& context) const final;

 protected:
  explicit ImageTransform(size_t index) : index_(index) {}

  size_t index() const { return index_; }

 private:
  size_t index_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_IMAGE_IMAGE_TRANSFORM_H_
