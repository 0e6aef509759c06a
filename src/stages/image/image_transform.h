// Neighbouring stages that decode and change one image run as one. Each says
// what it would do to every image; then only the pixels that the last one needs
// are made, an image at a time. The bytes are those of separate stages.

#ifndef PIPELINE_STAGES_IMAGE_IMAGE_TRANSFORM_H_
#define PIPELINE_STAGES_IMAGE_IMAGE_TRANSFORM_H_

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "src/base/fail.h"
#include "src/engine/transform_op.h"
#include "src/media/media.h"
#include "src/stages/image/image_step.h"

namespace pipeline::internal {

// How one image is to be made.
struct FramePlan {
  std::unique_ptr<EncodedImage> encoded{};
  Pixels pixels{};               // If it is not encoded.
  std::vector<StepPtr> steps{};  // One for each op but a decode.
  ImageSize size{};              // After those.
};

// A row has one frame, unless it is a clip or a list of images.
struct ImagePlan {
  std::vector<FramePlan> frames;
  int64_t channels = 0;
};

// The op of an ImageTransform. It joins those of its field just before it.
class ImageOp : public TransformOp {
 public:
  ImageOp(OpInfo info, OpPtr input, TransformSpec spec);

  void Apply(Block& block, Context& pass, int64_t epoch) const override;
  const Op& feeder() const override { return members_.front()->input(); }

 private:
  std::vector<const ImageOp*> members_;  // The last is itself.
};

// For a transform that has a cheaper way when no image stage follows it. It
// runs by itself, unless a later op joins it.
class LoneImageOp final : public ImageOp {
 public:
  using ImageOp::ImageOp;

  void Apply(Block& block, Context& pass, int64_t epoch) const override {
    TransformContext context(*this, pass, epoch);
    TransformOp::Apply(block, context, nullptr);
  }
  const Op& feeder() const override { return input(); }
};

// Its Declare() must call DeclareResult().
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

  void Apply(Block& block, TransformContext& context) const override;

 protected:
  // Adds the field `to`, if that is given.
  ImageTransform(size_t index, const std::string& to, TransformSetup& setup);

  // The fields that it reads and writes.
  size_t index() const { return index_; }
  size_t result() const { return result_; }

 private:
  size_t index_;
  size_t result_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_IMAGE_IMAGE_TRANSFORM_H_
