#include "src/stages/image/geometry.h"

namespace pipeline {
namespace internal {
namespace {

class CenterCropTransform final : public GeometryTransform {
 public:
  static constexpr const char* kType = "CenterCrop";

  struct Arguments {
    std::string field;
    ImageSize size;
    CenterCropOptions options;

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      arg("size", size);
      arg("boxes", options.boxes);
      arg("masks", options.masks);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    CheckImageSize(args.size);
    MovedImage::Of(args).Declare(op);
    op.costly = true;
  }

  CenterCropTransform(const Arguments& args, TransformSetup& setup)
      : GeometryTransform(MovedImage::Of(args), args.size, /*crops=*/true,
                          setup),
        args_(args) {}

 private:
  ResizedCrop Choose(ImageSize image, const TransformContext& /*context*/,
                     const Address& /*address*/) const override {
    return PlanCenterCrop(image, args_.size);
  }

  Arguments args_;
};

const Factory kCenterCropFactory("center_crop",
                                 TransformFromCall<CenterCropTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::CenterCrop(const std::string& field, ImageSize size,
                            const CenterCropOptions& options,
                            const Location& at) const {
  return internal::MakeTransform<internal::CenterCropTransform>(
      *this, {field, size, options}, at);
}

}  // namespace pipeline
