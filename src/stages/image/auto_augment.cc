// rand_augment and trivial_augment. They differ only in their draws.

#include <utility>

#include "src/base/fail.h"
#include "src/stages/image/augment_step.h"
#include "src/stages/image/step_transform.h"

namespace pipeline {
namespace internal {
namespace {

void VisitAutoAugment(AutoAugmentOptions& options, auto& arg) {
  arg("num_magnitude_bins", options.num_magnitude_bins);
  arg("interpolation", options.interpolation);
  arg("fill", options.fill, ShownUnlessZeros(options.fill));
  arg("seed", options.seed);
  arg("boxes", options.boxes);
  arg("masks", options.masks);
  arg("mask_fill", options.mask_fill, ShownIf(options.mask_fill != 0));
  arg("to", options.to);
}

void CheckCount(const char* name, int64_t value, int64_t lowest,
                int64_t highest) {
  if (value >= lowest && value <= highest) return;
  FailArgument("{} is {}, but must be from {} to {}.", name, value, lowest,
               highest);
}

class AutoAugmentTransform : public StepTransform {
 protected:
  static constexpr int64_t kMaxCount = 1000;

  static void DeclareAs(const char* type, const auto& args, Declaration& op) {
    CheckCount("num_magnitude_bins", args.options.num_magnitude_bins, 2,
               kMaxCount);
    CheckFillLevels(args.options.fill);
    MovedImage::Of(args).Declare(op, std::pair(type, args.options.seed));
    op.costly = true;
  }

  AutoAugmentTransform(const auto& args, TransformSetup& setup)
      : StepTransform(args.field, args.options.to, Takes::kGreyOrRgb,
                      args.options.seed, setup),
        options_(args.options) {
    Moves(MovedImage::Of(args), std::nullopt, setup);
    Fills(options_.fill);
  }

  const AutoAugmentOptions& options() const { return options_; }

 private:
  AutoAugmentOptions options_;
};

class RandAugmentTransform final : public AutoAugmentTransform {
 public:
  static constexpr const char* kType = "RandAugment";

  struct Arguments {
    std::string field;
    int64_t num_ops;
    int64_t magnitude;
    AutoAugmentOptions options;

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      arg("num_ops", num_ops);
      arg("magnitude", magnitude);
      VisitAutoAugment(options, arg);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    DeclareAs(kType, args, op);
    CheckCount("num_ops", args.num_ops, 0, kMaxCount);
    CheckCount("magnitude", args.magnitude, 0,
               args.options.num_magnitude_bins - 1);
  }

  RandAugmentTransform(const Arguments& args, TransformSetup& setup)
      : AutoAugmentTransform(args, setup),
        num_ops_(args.num_ops),
        magnitude_(args.magnitude) {}

 private:
  StepPtr Choose(ImageSize image, Draws draws) const override {
    constexpr double kShift = 150.0 / 331;  // As a share of the side.
    const AugmentRanges ranges = {
        .shear = 0.3,
        .shift_x = kShift * static_cast<double>(image.width),
        .shift_y = kShift * static_cast<double>(image.height),
        .degrees = 30,
        .factor = 0.9,
        .lost_bits = 4};
    auto step = std::make_shared<AugmentStep>(image, options());
    for (int64_t i = 0; i < num_ops_; ++i)
      step->Draw(magnitude_, ranges, draws);
    return step;
  }

  int64_t num_ops_;
  int64_t magnitude_;
};

class TrivialAugmentTransform final : public AutoAugmentTransform {
 public:
  static constexpr const char* kType = "TrivialAugment";

  struct Arguments {
    std::string field;
    AutoAugmentOptions options;

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      VisitAutoAugment(options, arg);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    DeclareAs(kType, args, op);
  }

  TrivialAugmentTransform(const Arguments& args, TransformSetup& setup)
      : AutoAugmentTransform(args, setup) {}

 private:
  StepPtr Choose(ImageSize image, Draws draws) const override {
    constexpr AugmentRanges kWide = {.shear = 0.99,
                                     .shift_x = 32,
                                     .shift_y = 32,
                                     .degrees = 135,
                                     .factor = 0.99,
                                     .lost_bits = 6};
    auto step = std::make_shared<AugmentStep>(image, options());
    const int64_t magnitude = draws.Below(options().num_magnitude_bins);
    step->Draw(magnitude, kWide, draws);
    return step;
  }
};

const Factory kRandAugmentFactory("rand_augment",
                                  TransformFromCall<RandAugmentTransform>);
const Factory kTrivialAugmentFactory(
    "trivial_augment", TransformFromCall<TrivialAugmentTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::RandAugment(const std::string& field, int64_t num_ops,
                             int64_t magnitude,
                             const AutoAugmentOptions& options,
                             const Location& at) const {
  return internal::MakeTransform<internal::RandAugmentTransform>(
      *this, {field, num_ops, magnitude, options}, at);
}

Dataset Dataset::TrivialAugment(const std::string& field,
                                const AutoAugmentOptions& options,
                                const Location& at) const {
  return internal::MakeTransform<internal::TrivialAugmentTransform>(
      *this, {field, options}, at);
}

}  // namespace pipeline
