#include <algorithm>
#include <array>

#include "src/base/fail.h"
#include "src/stages/image/crop_step.h"
#include "src/stages/image/step_transform.h"

namespace pipeline {
namespace internal {

template <>
constexpr auto kChoices<PaddingMode> =
    std::array{"constant", "edge", "reflect", "symmetric"};

namespace {

class RandomCropTransform final : public StepTransform {
 public:
  static constexpr const char* kType = "RandomCrop";

  struct Arguments {
    std::string field;
    ImageSize size;
    RandomCropOptions options;

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      arg("size", size);
      arg("padding", options.padding, ShownUnlessZeros(options.padding));
      arg("pad_if_needed", options.pad_if_needed);
      arg("fill", options.fill, ShownUnlessZeros(options.fill));
      arg("padding_mode", options.padding_mode);
      arg("seed", options.seed);
      arg("boxes", options.boxes);
      arg("masks", options.masks);
      arg("mask_fill", options.mask_fill, ShownIf(options.mask_fill != 0));
      arg("to", options.to);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    constexpr int64_t kMaxPadding = int64_t{1} << 24;
    const RandomCropOptions& options = args.options;
    CheckImageSize(args.size);
    CheckFillLevels(options.fill);
    if (const size_t count = options.padding.size(); count == 3 || count > 4)
      FailArgument("padding has {} numbers, but needs 1, 2 or 4.", count);
    for (const int64_t side : options.padding) {
      if (side < 0 || side > kMaxPadding)
        FailArgument("padding has {}, but must be from 0 to {}.", side,
                     kMaxPadding);
    }
    if (!options.boxes.empty() &&
        options.padding_mode != PaddingMode::kConstant) {
      FailArgument(
          "With boxes, padding_mode must be 'constant'. Any other would show "
          "objects that have no box.");
    }
    MovedImage::Of(args).Declare(op, std::pair(kType, options.seed));
    op.costly = true;
  }

  RandomCropTransform(const Arguments& args, TransformSetup& setup)
      : StepTransform(args.field, args.options.to, Takes::kFewChannels,
                      args.options.seed, setup),
        size_(args.size),
        options_(args.options) {
    Moves(MovedImage::Of(args), size_, setup);
    Fills(options_.fill);
  }

 private:
  // The axis is 0 for columns, and 1 for rows.
  int64_t Before(size_t axis) const {
    const std::vector<int64_t>& padding = options_.padding;
    return padding.empty() ? 0 : padding[axis % padding.size()];
  }
  int64_t Padded(int64_t side, size_t axis) const {
    return Before(axis) + side + Before(axis + 2);
  }

  Interval DrawAxis(int64_t size, int64_t side, size_t axis,
                    Draws& draws) const {
    // What is lacking is added at both ends, so the image may lie anywhere.
    const int64_t lacking = std::max<int64_t>(size - Padded(side, axis), 0);
    const Interval place =
        DrawPlace(size, Padded(side, axis) + 2 * lacking, draws);
    return {place.begin - Before(axis) - lacking, size};
  }

  StepPtr Choose(ImageSize image, Draws draws) const override {
    if (!options_.pad_if_needed && (Padded(image.height, 1) < size_.height ||
                                    Padded(image.width, 0) < size_.width)) {
      FailArgument(
          "The image is {} by {}, which with its padding is too small for a "
          "crop of {} by {}. "
          "Resize it first, or give pad_if_needed=True.",
          image.height, image.width, size_.height, size_.width);
    }
    return std::make_shared<CropStep>(
        ResizedCrop{.image = image,
                    .region = {DrawAxis(size_.height, image.height, 1, draws),
                               DrawAxis(size_.width, image.width, 0, draws)},
                    .size = size_,
                    .padding_mode = options_.padding_mode,
                    .fill = options_.fill});
  }

  ImageSize size_;
  RandomCropOptions options_;
};

const Factory kRandomCropFactory("random_crop",
                                 TransformFromCall<RandomCropTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::RandomCrop(const std::string& field, ImageSize size,
                            const RandomCropOptions& options,
                            const Location& at) const {
  return internal::MakeTransform<internal::RandomCropTransform>(
      *this, {field, size, options}, at);
}

}  // namespace pipeline
