#include <vector>

#include "src/base/fail.h"
#include "src/base/portable_math.h"
#include "src/stages/image/step_transform.h"

namespace pipeline {
namespace internal {
namespace {

class BlurStep final : public WholeImageStep {
 public:
  BlurStep(ImageSize size, ImageSize kernel, double sigma)
      : WholeImageStep(size), kernel_(kernel), sigma_(sigma) {}

 private:
  // From the centre outwards, and only as far as they can change a level.
  std::vector<double> Weights(int64_t kernel) const {
    constexpr double kReach = 4;  // In standard deviations.
    std::vector<double> weights = {1};
    for (int64_t i = 1; i <= kernel / 2; ++i) {
      const double distance = static_cast<double>(i) / sigma_;
      if (distance > kReach) break;
      weights.push_back(portable_math::Exp(-distance * distance / 2));
    }
    return weights;
  }

  Pixels MakeAll(const Pixels& image, BufferPool& pool) const override {
    Pixels made = Pixels::Allocate(size(), image.channels, pool);
    ResizePixels({image.data, image.stride, image.channels,
                  Taps(Weights(kernel_.height), size().height),
                  Taps(Weights(kernel_.width), size().width), made.data},
                 pool);
    return made;
  }

  ImageSize kernel_;
  double sigma_;
};

class GaussianBlurTransform final : public StepTransform {
 public:
  static constexpr const char* kType = "GaussianBlur";

  struct Arguments {
    std::string field;
    ImageSize kernel_size;
    GaussianBlurOptions options;

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      arg("kernel_size", kernel_size);
      arg("sigma", options.sigma);
      arg("p", options.p);
      arg("seed", options.seed);
      arg("to", options.to);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    constexpr int64_t kMaxKernel = 1001;
    for (const int64_t side :
         {args.kernel_size.height, args.kernel_size.width}) {
      if (side < 1 || side > kMaxKernel || side % 2 == 0)
        FailArgument("kernel_size has {}, but must be odd, and from 1 to {}.",
                     side, kMaxKernel);
    }
    CheckBounds("sigma", args.options.sigma);
    CheckShare("p", args.options.p);
    DeclareRecoloring(op, args.field, args.options.to);
  }

  GaussianBlurTransform(const Arguments& args, TransformSetup& setup)
      : StepTransform(args.field, args.options.to, Takes::kFewChannels,
                      args.options.seed, setup),
        args_(args) {}

 private:
  StepPtr Choose(ImageSize image, Draws draws) const override {
    if (!draws.Chance(args_.options.p)) return nullptr;
    return std::make_shared<BlurStep>(image, args_.kernel_size,
                                      draws.Between(args_.options.sigma));
  }

  Arguments args_;
};

const Factory kGaussianBlurFactory("gaussian_blur",
                                   TransformFromCall<GaussianBlurTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::GaussianBlur(const std::string& field, ImageSize kernel_size,
                              const GaussianBlurOptions& options,
                              const Location& at) const {
  return internal::MakeTransform<internal::GaussianBlurTransform>(
      *this, {field, kernel_size, options}, at);
}

}  // namespace pipeline
