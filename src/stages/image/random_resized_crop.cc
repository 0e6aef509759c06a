#include <cmath>
#include <utility>

#include "src/stages/image/geometry.h"

namespace pipeline {
namespace internal {
namespace {

void CheckBounds(const char* name, std::pair<double, double> range) {
  const auto [low, high] = range;
  if (low > 0 && low <= high && std::isfinite(high)) return;
  FailArgument("{} is ({}, {}), but must be two positive numbers in order.",
               name, low, high);
}

class RandomResizedCropTransform final : public GeometryTransform {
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
      : GeometryTransform(MovedImage::Of(args), args.size, /*crops=*/true,
                          setup),
        args_(args) {}

 private:
  ResizedCrop Choose(ImageSize image, const TransformContext& context,
                     const Address& address) const override {
    return PlanRandomCrop(image, args_.size, args_.options,
                          context.RowKey(args_.options.seed, address));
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
