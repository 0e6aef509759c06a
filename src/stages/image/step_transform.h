// The base of the stages that change uint8 images. They differ only in the
// ImageStep that they choose.

#ifndef PIPELINE_STAGES_IMAGE_STEP_TRANSFORM_H_
#define PIPELINE_STAGES_IMAGE_STEP_TRANSFORM_H_

#include <optional>
#include <string>
#include <vector>

#include "src/stages/image/annotations.h"
#include "src/stages/image/image_options.h"
#include "src/stages/image/image_transform.h"
#include "src/stages/image/pixels.h"

namespace pipeline::internal {

// For a stage that changes colours at random, and moves nothing.
void DeclareRecoloring(Declaration& op, const std::string& field,
                       const std::string& to);

class StepTransform : public ImageTransform {
 public:
  void Plan(Block& block, TransformContext& context,
            std::vector<ImagePlan>& plans) const final;

 protected:
  // The images that it takes.
  enum class Takes : uint8_t { kAny, kFewChannels, kGreyOrRgb };

  StepTransform(const std::string& field, const std::string& to, Takes takes,
                uint64_t seed, TransformSetup& setup);

  // For the constructor of a stage that moves pixels. `size` is as for
  // ImageAnnotations.
  void Moves(const MovedImage& image, std::optional<ImageSize> size,
             TransformSetup& setup);
  // Likewise, if the stage has the option `fill`.
  void Fills(const std::vector<int64_t>& fill);

  // Whether Plan() may refuse a row, or change other fields.
  bool LooksAtRows() const;
  Draws DrawsFor(const TransformContext& context,
                 const Address& address) const {
    return Draws(context.RowKey(seed_, address));
  }

 private:
  // Each image of a row gets the same draws.
  virtual StepPtr Choose(ImageSize image, Draws draws) const = 0;

  void CheckChannels(int64_t channels) const;
  // Starts the plans from pixels that are there.
  void Start(Block& block, TransformContext& context,
             std::vector<ImagePlan>& plans) const;

  Field input_;
  Role role_;
  Takes takes_;
  uint64_t seed_;
  size_t fill_levels_ = 1;
  std::optional<ImageAnnotations> annotations_;  // Only if there are any.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_IMAGE_STEP_TRANSFORM_H_
