// It only notes which images are flipped: the fill moves their pixels.

#include <array>
#include <utility>

#include "src/base/fail.h"
#include "src/collate/deferred_conversion.h"
#include "src/engine/transform_op.h"
#include "src/stages/image/annotations.h"
#include "src/stages/image/pixels.h"

namespace pipeline {
namespace internal {
namespace {

class RandomFlipTransform final : public Transform {
 public:
  static constexpr const char* kType = "RandomFlip";

  struct Arguments {
    std::string field;
    RandomFlipOptions options;

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      arg("p", options.p);
      arg("seed", options.seed);
      arg("boxes", options.boxes);
      arg("masks", options.masks);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    RefuseBatches(op.input);
    if (const double p = args.options.p; !(p >= 0 && p <= 1))
      FailArgument("p is {}, but must be from 0 to 1.", p);
    MovedImage::Of(args).Declare(op, std::pair(kType, args.options.seed));
  }

  RandomFlipTransform(const Arguments& args, TransformSetup& setup)
      : index_(FieldIndex(setup.fields, args.field)),
        role_(setup.roles.Of(args.field)),
        options_(args.options),
        annotations_(MovedImage::Of(args), std::nullopt, false, setup) {
    const Field& field = setup.fields[index_];
    if (field.dtype != DType::kUInt8 || !HasImageRank(field)) {
      FailArgument(
          "This needs a uint8 image, [H, W, C] or [H, W], but the field is {}. "
          "Flip after decoding, and before normalising.",
          FieldString(field));
    }
    RefuseChannelsFirst(field.name, field.shape, role_);
    looks_at_rows_ =
        !annotations_.empty() || MayHaveChannelsFirst(field.shape, role_);
  }

  bool AcceptsDeferred() const override { return true; }
  bool IsDeferrable() const override { return !looks_at_rows_; }

  void Apply(Block& block, TransformContext& context) const override {
    constexpr uint64_t kChances = uint64_t{1} << 53;
    const auto threshold = static_cast<uint64_t>(options_.p * kChances);
    const Field& field = fields()[index_];
    Conversion conversion = ConversionOfPixels(block, index_, context.pool());
    conversion.flips.resize(block.rows());
    std::vector<Motion> motions(looks_at_rows_ ? block.rows() : 0);
    context.ForEachRow(block, [&](size_t row) {
      const uint64_t key = context.RowKey(options_.seed, block.addresses[row]);
      const bool flips = RandomBelow(key, 0, kChances) < threshold;
      conversion.flips[row] ^= flips ? 1 : 0;
      if (!looks_at_rows_) return;
      std::array<int64_t, 3> shape{};
      block.view(index_).GetShape(row, shape.data());
      RefuseChannelsFirst(field.name, {shape.data(), field.shape.size()},
                          role_);
      const ImageSize size = {shape[0], shape[1]};
      motions[row] = {{size, Region::All(size), size}, flips};
    });
    annotations_.Move(block, motions, context);
    Defer(block.columns[index_], std::move(conversion));
  }

 private:
  size_t index_;
  Role role_;
  RandomFlipOptions options_;
  ImageAnnotations annotations_;
  bool looks_at_rows_;  // Then it may refuse one.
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
