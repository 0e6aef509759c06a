#include <array>
#include <utility>
#include <vector>

#include "src/base/fail.h"
#include "src/stages/image/adjustment.h"
#include "src/stages/image/step_transform.h"

namespace pipeline {
namespace internal {
namespace {

class ColorJitterTransform final : public StepTransform {
 public:
  static constexpr const char* kType = "ColorJitter";

  struct Arguments {
    std::string field;
    ColorJitterOptions options;

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      arg("brightness", options.brightness);
      arg("contrast", options.contrast);
      arg("saturation", options.saturation);
      arg("hue", options.hue);
      arg("p", options.p);
      arg("seed", options.seed);
      arg("to", options.to);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    constexpr double kMaxFactor = 1000;  // Far beyond that of black and white.
    const ColorJitterOptions& options = args.options;
    const auto check = [](const char* name, auto range, double lowest,
                          double highest) {
      if (range) CheckWithin(name, *range, lowest, highest);
    };
    check("brightness", options.brightness, 0, kMaxFactor);
    check("contrast", options.contrast, 0, kMaxFactor);
    check("saturation", options.saturation, 0, kMaxFactor);
    check("hue", options.hue, -0.5, 0.5);
    CheckShare("p", options.p);
    DeclareRecoloring(op, args.field, options.to);
  }

  ColorJitterTransform(const Arguments& args, TransformSetup& setup)
      : StepTransform(args.field, args.options.to, Takes::kGreyOrRgb,
                      args.options.seed, setup),
        options_(args.options) {}

 private:
  StepPtr Choose(ImageSize image, Draws draws) const override {
    using enum Adjustment::Kind;
    if (!draws.Chance(options_.p)) return nullptr;
    std::vector<Adjustment> adjustments;
    for (const auto& [kind, range] :
         {std::pair(kBrightness, options_.brightness),
          std::pair(kContrast, options_.contrast),
          std::pair(kSaturation, options_.saturation),
          std::pair(kHue, options_.hue)}) {
      if (range)
        adjustments.push_back(
            {kind, static_cast<float>(draws.Between(*range))});
    }
    Permute(adjustments, draws.Below(UINT64_MAX));
    return std::make_shared<AdjustmentStep>(image, std::move(adjustments));
  }

  ColorJitterOptions options_;
};

const Factory kColorJitterFactory("color_jitter",
                                  TransformFromCall<ColorJitterTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::ColorJitter(const std::string& field,
                             const ColorJitterOptions& options,
                             const Location& at) const {
  return internal::MakeTransform<internal::ColorJitterTransform>(
      *this, {field, options}, at);
}

}  // namespace pipeline
