// Neighbouring stages that decode, crop and resize one field run as one. Each
// says what it would do to every image; then only the pixels that the last one
// needs are made, an image at a time. The bytes are those of separate stages.

#ifndef PIPELINE_STAGES_IMAGE_IMAGE_TRANSFORM_H_
#define PIPELINE_STAGES_IMAGE_IMAGE_TRANSFORM_H_

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "src/base/fail.h"
#include "src/engine/transform.h"
#include "src/media/cut.h"
#include "src/media/media.h"

namespace pipeline::internal {

// How one row's image is to be made.
struct ImagePlan {
  std::unique_ptr<EncodedImage> encoded;
  Pixels pixels;  // If it is not encoded.
  std::vector<Cut> cuts;

  ImageSize size() const {
    if (!cuts.empty()) return cuts.back().size;
    return encoded ? encoded->size() : pixels.size;
  }
};

class ImageStep : public Step {
 public:
  // Adds to the rows' plans, or starts them if there are none.
  virtual void Plan(Block& block, const StepContext& context,
                    std::vector<ImagePlan>& plans) const = 0;
  // For the step that started them: makes the images, which fit `fields`.
  // `meters` are those of the ops that planned them, if there are several.
  void Render(Block& block, const Schema& fields, std::vector<ImagePlan>& plans,
              BufferPool& pool, std::span<OpMeter* const> meters = {}) const;

  void Apply(Block& block, const StepContext& context) const final;

 protected:
  ImageStep(const OpInfo& op, size_t index) : Step(op), index_(index) {}

  size_t index() const { return index_; }

 private:
  size_t index_;
};

// Its steps are ImageSteps.
class ImageTransform : public CostlyTransform {
 public:
  // If it `continues`, it joins an image transform of `field` just before it.
  ImageTransform(OpInfo info, OpPtr input, std::string field, bool continues,
                 Spec spec);

  void Apply(Block& block, BufferPool& pool, int64_t epoch) const override;
  const Op& feeder() const override { return members_.front()->input(); }

 private:
  std::string field_;
  std::vector<const ImageTransform*> members_;  // The last is itself.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_IMAGE_IMAGE_TRANSFORM_H_
