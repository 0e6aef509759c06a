// It only notes which images are flipped: the fill moves their pixels.

#include <array>
#include <utility>

#include "src/base/fail.h"
#include "src/collate/deferred_conversion.h"
#include "src/engine/transform.h"
#include "src/stages/image/annotations.h"
#include "src/stages/image/pixels.h"

namespace pipeline {
namespace internal {
namespace {

class FlipStep : public Step {
 public:
  static std::string Describe(const OpInfo& /*op*/, const std::string& batching,
                              const MovedImage& image,
                              const RandomFlipOptions& options) {
    RefuseBatches(batching);
    if (!(options.p >= 0 && options.p <= 1)) {
      FailArgument("p is {}, but must be from 0 to 1.", options.p);
    }
    return fmt::format("{}, p={}, seed={}{}", Quote(image.name), options.p,
                       options.seed, image.Describe());
  }

  static Upgrade SinceVersion1() {
    return {.options = {"boxes", "masks", "seed"}};
  }

  FlipStep(const OpInfo& op, Schema fields, const std::string& /*batching*/,
           const MovedImage& image, RandomFlipOptions options)
      : Step(op),
        index_(FieldIndex(fields, image.name)),
        role_(image.role),
        options_(std::move(options)),
        annotations_(op, image, std::nullopt, false, fields) {
    const Field& field = fields[index_];
    if (field.dtype != DType::kUInt8 || !HasImageRank(field)) {
      FailArgument(
          "This needs a uint8 image, [H, W, C] or [H, W], but the field is {}. "
          "Flip after decoding, and before normalising.",
          FieldString(field));
    }
    RefuseChannelsFirst(field.name, field.shape, role_);
    looks_at_rows_ =
        !annotations_.empty() || MayHaveChannelsFirst(field.shape, role_);
    SetSchema(std::move(fields));
  }

  bool TakesPending() const override { return true; }
  bool IsDeferrable() const override { return !looks_at_rows_; }

  void Apply(Block& block, const StepContext& context) const override {
    constexpr uint64_t kChances = uint64_t{1} << 53;
    const auto threshold = static_cast<uint64_t>(options_.p * kChances);
    const Field& field = (*schema())[index_];
    Conversion conversion = ConversionOfPixels(block, index_, context.pool);
    conversion.flips.resize(block.rows());
    std::vector<Motion> motions(looks_at_rows_ ? block.rows() : 0);
    ForEachRow(block, [&](size_t row) {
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
    annotations_.Move(block, motions, context.pool);
    Defer(block.columns[index_], std::move(conversion));
  }

 private:
  size_t index_;
  Role role_;
  RandomFlipOptions options_;
  ImageAnnotations annotations_;
  bool looks_at_rows_;  // Then it may refuse one.
};

}  // namespace
}  // namespace internal

Dataset Dataset::RandomFlip(const std::string& field,
                            const RandomFlipOptions& options,
                            const Location& at) const {
  const std::string batching = internal::BatchingBefore(*op_);
  const internal::MovedImage image = {field, options.boxes, options.masks,
                                      op_->roles().Of(field),
                                      std::pair("RandomFlip", options.seed)};
  auto spec = internal::SpecOf<internal::FlipStep>(batching, image, options);
  spec.draws = image.draws();
  spec.annotate = [&](internal::Roles& roles) { image.UpdateRoles(roles); };
  return internal::MakeDataset<internal::Transform>("RandomFlip", at, op_,
                                                    spec);
}

}  // namespace pipeline
