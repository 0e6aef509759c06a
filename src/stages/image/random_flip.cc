// Unless another image stage follows, it only notes which images are flipped,
// and the fill moves their pixels.

#include <utility>

#include "kernels/warp.h"
#include "src/collate/deferred_conversion.h"
#include "src/stages/image/step_transform.h"

namespace pipeline {
namespace internal {
namespace {

class MirrorStep final : public ImageStep {
 public:
  explicit MirrorStep(ImageSize size) : ImageStep(size) {}

  Region Needs(const Region& wanted) const override {
    return {wanted.rows,
            {size().width - wanted.columns.end(), wanted.columns.size}};
  }
  Pixels Make(const Pixels& needed, const Region& /*wanted*/,
              BufferPool& pool) const override {
    return MoveMask(needed, nullptr, pool);
  }
  Pixels MoveMask(const Pixels& mask, const uint8_t* /*fill*/,
                  BufferPool& pool) const override {
    Pixels made = Pixels::Allocate(mask.size, mask.channels, pool);
    for (int64_t y = 0; y < made.size.height; ++y)
      MirrorRow(mask.row(y), mask.size.width, mask.channels, made.row(y));
    return made;
  }
  void MoveBox(Box& box) const override {
    const auto width = static_cast<float>(size().width);
    box = {width - box[2], box[1], width - box[0], box[3]};
  }
};

class RandomFlipTransform final : public StepTransform {
 public:
  static constexpr const char* kType = "RandomFlip";
  using OpClass = LoneImageOp;

  struct Arguments {
    std::string field;
    RandomFlipOptions options;

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      arg("p", options.p);
      arg("seed", options.seed);
      arg("boxes", options.boxes);
      arg("masks", options.masks);
      arg("to", options.to);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    CheckShare("p", args.options.p);
    MovedImage::Of(args).Declare(op, std::pair(kType, args.options.seed));
  }

  RandomFlipTransform(const Arguments& args, TransformSetup& setup)
      : StepTransform(args.field, args.options.to, Takes::kAny,
                      args.options.seed, setup),
        p_(args.options.p) {
    Moves(MovedImage::Of(args), std::nullopt, setup);
  }

  bool AcceptsDeferred() const override { return true; }
  bool IsDeferrable() const override {
    return !LooksAtRows() && result() == index();
  }

  void Apply(Block& block, TransformContext& context) const override {
    std::vector<ImagePlan> unused;
    if (LooksAtRows()) Plan(block, context, unused);
    AddResultColumn(block, index(), result(), context.pool());
    Conversion conversion = ConversionOfPixels(block, result(), context.pool());
    conversion.flips.resize(block.rows());
    for (size_t row = 0; row < block.rows(); ++row)
      conversion.flips[row] ^=
          DrawsFor(context, block.addresses[row]).Chance(p_) ? 1 : 0;
    Defer(block.columns[result()], std::move(conversion));
  }

 private:
  StepPtr Choose(ImageSize image, Draws draws) const override {
    return draws.Chance(p_) ? std::make_shared<MirrorStep>(image) : nullptr;
  }

  double p_;
};

const Factory kRandomFlipFactory("random_flip",
                                 TransformFromCall<RandomFlipTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::RandomFlip(const std::string& field,
                            const RandomFlipOptions& options,
                            const Location& at) const {
  return internal::MakeTransform<internal::RandomFlipTransform>(
      *this, {field, options}, at);
}

}  // namespace pipeline
