#include <algorithm>

#include "src/base/fail.h"
#include "src/stages/image/crop_step.h"
#include "src/stages/image/step_transform.h"

namespace pipeline {
namespace internal {
namespace {

class ResizeTransform final : public StepTransform {
 public:
  static constexpr const char* kType = "Resize";

  struct Arguments {
    std::string field;
    ResizeOptions options;

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      arg("size", options.size);
      arg("shorter", options.shorter);
      arg("max_longer", options.max_longer);
      arg("boxes", options.boxes);
      arg("masks", options.masks);
      arg("max_pixels", options.max_pixels, Shown::kNever);
      arg("interpolation", options.interpolation,
          ShownIf(options.interpolation != Interpolation::kBilinear));
      arg("to", options.to);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    const ResizeOptions& options = args.options;
    CheckPositive("max_pixels", options.max_pixels);
    if (options.size.has_value() == options.shorter.has_value())
      FailArgument("Give either size or shorter.");
    if (options.size) {
      if (options.max_longer)
        FailArgument("max_longer goes with shorter, and not with size.");
      CheckImageSize(*options.size);
      CheckPixels("resized image", *options.size, options.max_pixels, "resize");
    }
    CheckPositive("shorter", options.shorter.value_or(1));
    CheckPositive("max_longer", options.max_longer.value_or(1));
    MovedImage::Of(args).Declare(op);
    op.costly = true;
  }

  ResizeTransform(const Arguments& args, TransformSetup& setup)
      : StepTransform(args.field, args.options.to, Takes::kFewChannels, 0,
                      setup),
        options_(args.options) {
    Moves(MovedImage::Of(args), options_.size.value_or(ImageSize{-1, -1}),
          setup);
  }

 private:
  // Rounded as in torchvision.
  ImageSize SizeByShorterSide(ImageSize image) const {
    const auto scaled = [](int64_t side, int64_t to, int64_t from) {
      return static_cast<int64_t>(std::clamp<__int128_t>(
          static_cast<__int128_t>(side) * to / from, 1, INT64_MAX));
    };
    int64_t shorter = *options_.shorter;
    int64_t longer = scaled(std::max(image.height, image.width), shorter,
                            std::min(image.height, image.width));
    if (options_.max_longer && longer > *options_.max_longer) {
      shorter = scaled(shorter, *options_.max_longer, longer);
      longer = *options_.max_longer;
    }
    const ImageSize size = image.width <= image.height
                               ? ImageSize{longer, shorter}
                               : ImageSize{shorter, longer};
    CheckPixels("resized image", size, options_.max_pixels, "resize");
    return size;
  }

  StepPtr Choose(ImageSize image, Draws /*draws*/) const override {
    return std::make_shared<CropStep>(ResizedCrop{
        .image = image,
        .region = Region::All(image),
        .size = options_.size ? *options_.size : SizeByShorterSide(image),
        .interpolation = options_.interpolation,
        .clips_boxes = false});
  }

  ResizeOptions options_;
};

const Factory kResizeFactory("resize", TransformFromCall<ResizeTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::Resize(const std::string& field, const ResizeOptions& options,
                        const Location& at) const {
  return internal::MakeTransform<internal::ResizeTransform>(
      *this, {field, options}, at);
}

}  // namespace pipeline
