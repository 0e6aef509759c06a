#include <algorithm>
#include <utility>

#include "src/stages/image/crop_step.h"
#include "src/stages/image/step_transform.h"

namespace pipeline {
namespace internal {
namespace {

class RandomResizedCropTransform final : public StepTransform {
 public:
  static constexpr const char* kType = "RandomResizedCrop";

  struct Arguments {
    std::string field;
    ImageSize size;
    RandomResizedCropOptions options;

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      arg("size", size);
      arg("scale", options.scale);
      arg("ratio", options.ratio);
      arg("seed", options.seed);
      arg("boxes", options.boxes);
      arg("masks", options.masks);
      arg("interpolation", options.interpolation,
          ShownIf(options.interpolation != Interpolation::kBilinear));
      arg("to", options.to);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    CheckImageSize(args.size);
    CheckBounds("scale", args.options.scale);
    CheckBounds("ratio", args.options.ratio);
    MovedImage::Of(args).Declare(op, std::pair(kType, args.options.seed));
    op.costly = true;
  }

  RandomResizedCropTransform(const Arguments& args, TransformSetup& setup)
      : StepTransform(args.field, args.options.to, Takes::kFewChannels,
                      args.options.seed, setup),
        args_(args) {
    Moves(MovedImage::Of(args), args.size, setup);
  }

 private:
  // As torchvision draws it.
  Region DrawRegion(ImageSize image, Draws draws) const {
    constexpr int kAttempts = 10;
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      const auto [rows, columns] =
          DrawSize(image, args_.options.scale, args_.options.ratio, draws);
      if (rows > 0 && rows <= image.height && columns > 0 &&
          columns <= image.width)
        return {DrawPlace(rows, image.height, draws),
                DrawPlace(columns, image.width, draws)};
    }
    // The largest central part of an allowed shape.
    const auto central = [](double max_length, int64_t side) {
      const int64_t length =
          std::clamp<int64_t>(RoundToEven(max_length), 1, side);
      return Interval{(side - length) / 2, length};
    };
    const auto [narrowest, widest] = args_.options.ratio;
    return {central(static_cast<double>(image.width) / narrowest, image.height),
            central(static_cast<double>(image.height) * widest, image.width)};
  }

  StepPtr Choose(ImageSize image, Draws draws) const override {
    return std::make_shared<CropStep>(
        ResizedCrop{image, DrawRegion(image, draws), args_.size,
                    args_.options.interpolation});
  }

  Arguments args_;
};

const Factory kRandomResizedCropFactory(
    "random_resized_crop", TransformFromCall<RandomResizedCropTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::RandomResizedCrop(const std::string& field, ImageSize size,
                                   const RandomResizedCropOptions& options,
                                   const Location& at) const {
  return internal::MakeTransform<internal::RandomResizedCropTransform>(
      *this, {field, size, options}, at);
}

}  // namespace pipeline
