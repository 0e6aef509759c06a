#include "src/base/fail.h"
#include "src/stages/image/geometry.h"

namespace pipeline {
namespace internal {
namespace {

class ResizeTransform final : public GeometryTransform {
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
      : GeometryTransform(MovedImage::Of(args),
                          args.options.size.value_or(ImageSize{-1, -1}),
                          /*crops=*/false, setup),
        args_(args) {}

 private:
  ResizedCrop Choose(ImageSize image, const TransformContext& /*context*/,
                     const Address& /*address*/) const override {
    return PlanResize(image, args_.options);
  }

  Arguments args_;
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
