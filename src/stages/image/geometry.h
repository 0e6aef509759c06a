// The base of the stages that resize and crop images. They differ only in the
// ResizedCrop that they choose.

#ifndef PIPELINE_STAGES_IMAGE_GEOMETRY_H_
#define PIPELINE_STAGES_IMAGE_GEOMETRY_H_

#include <vector>

#include "src/stages/image/annotations.h"
#include "src/stages/image/image_transform.h"

namespace pipeline::internal {

// Throws InvalidArgument if no image can have this size.
void CheckImageSize(ImageSize size);

class GeometryTransform : public ImageTransform {
 public:
  void Plan(Block& block, TransformContext& context,
            std::vector<ImagePlan>& plans) const final;

 protected:
  // `size` is the result's, or -1 by -1 if that varies.
  GeometryTransform(const MovedImage& image, ImageSize size, bool crops,
                    TransformSetup& setup);

 private:
  virtual ResizedCrop Choose(ImageSize image, const TransformContext& context,
                             const Address& address) const = 0;
  // Starts the plans from pixels that are there.
  void Start(Block& block, TransformContext& context,
             std::vector<ImagePlan>& plans) const;

  Field input_;
  Role role_;
  ImageAnnotations annotations_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_IMAGE_GEOMETRY_H_
