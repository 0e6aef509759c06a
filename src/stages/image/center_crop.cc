#include "src/stages/image/crop_step.h"
#include "src/stages/image/step_transform.h"

namespace pipeline {
namespace internal {
namespace {

class CenterCropTransform final : public StepTransform {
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
      arg("mask_fill", options.mask_fill, ShownIf(options.mask_fill != 0));
      arg("to", options.to);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    CheckImageSize(args.size);
    MovedImage::Of(args).Declare(op);
    op.costly = true;
  }

  CenterCropTransform(const Arguments& args, TransformSetup& setup)
      : StepTransform(args.field, args.options.to, Takes::kFewChannels, 0,
                      setup),
        size_(args.size) {
    Moves(MovedImage::Of(args), size_, setup);
  }

 private:
  // Rounded as in torchvision, so that a model sees the crops that it knows.
  static Interval Centred(int64_t side, int64_t size) {
    if (size > side) return {-((size - side) / 2), size};
    return {RoundToEven(static_cast<double>(side - size) / 2), size};
  }

  StepPtr Choose(ImageSize image, Draws /*draws*/) const override {
    const Region middle = {Centred(image.height, size_.height),
                           Centred(image.width, size_.width)};
    return std::make_shared<CropStep>(ResizedCrop{image, middle, size_});
  }

  ImageSize size_;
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
