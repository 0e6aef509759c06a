#include <vector>

#include "src/stages/image/adjustment.h"
#include "src/stages/image/step_transform.h"

namespace pipeline {
namespace internal {
namespace {

class RandomGrayscaleTransform final : public StepTransform {
 public:
  static constexpr const char* kType = "RandomGrayscale";

  struct Arguments {
    std::string field;
    RandomGrayscaleOptions options;

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      arg("p", options.p);
      arg("seed", options.seed);
      arg("to", options.to);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    CheckShare("p", args.options.p);
    DeclareRecoloring(op, args.field, args.options.to);
  }

  RandomGrayscaleTransform(const Arguments& args, TransformSetup& setup)
      : StepTransform(args.field, args.options.to, Takes::kGreyOrRgb,
                      args.options.seed, setup),
        p_(args.options.p) {}

 private:
  StepPtr Choose(ImageSize image, Draws draws) const override {
    if (!draws.Chance(p_)) return nullptr;
    const Adjustment grey = {Adjustment::Kind::kSaturation, 0};
    return std::make_shared<AdjustmentStep>(image, std::vector{grey});
  }

  double p_;
};

const Factory kRandomGrayscaleFactory(
    "random_grayscale", TransformFromCall<RandomGrayscaleTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::RandomGrayscale(const std::string& field,
                                 const RandomGrayscaleOptions& options,
                                 const Location& at) const {
  return internal::MakeTransform<internal::RandomGrayscaleTransform>(
      *this, {field, options}, at);
}

}  // namespace pipeline
