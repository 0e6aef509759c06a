// It only notes which images are flipped: the fill moves their pixels.

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "src/core/fail.h"
#include "src/queues/pending.h"
#include "src/runtime/transform.h"
#include "src/stages/pixels.h"

namespace pipeline {
namespace internal {
namespace {

class FlipStep : public Step {
 public:
  static constexpr bool kRandom = true;

  static std::string Describe(const OpInfo& /*op*/, const std::string& batching,
                              const std::string& name,
                              const RandomFlipOptions& options) {
    RefuseBatches(batching);
    if (!(options.p >= 0 && options.p <= 1)) {
      FailArgument("p is {}, but must be from 0 to 1.", options.p);
    }
    return fmt::format(
        "{}, p={}, seed={}{}", Quote(name), options.p, options.seed,
        options.boxes.empty() ? "" : ", boxes=" + Quote(options.boxes));
  }

  FlipStep(const OpInfo& op, Schema fields, const std::string& /*batching*/,
           const std::string& name, const RandomFlipOptions& options)
      : Step(op), index_(FieldIndex(fields, name)), options_(options) {
    if (fields[index_].dtype != DType::kUInt8 ||
        !HasImageRank(fields[index_])) {
      FailArgument(
          "This needs a uint8 image, [H, W, C] or [H, W], but the field is {}. "
          "Flip after decoding, and before normalising.",
          FieldString(fields[index_]));
    }
    if (!options.boxes.empty()) {
      boxes_ = FieldIndex(fields, options.boxes);
      const Field& boxes = fields[*boxes_];
      if (boxes.dtype != DType::kFloat32 || boxes.shape.size() != 2 ||
          (boxes.shape[1] != 4 && boxes.shape[1] != -1)) {
        FailArgument("Boxes must be float32 [N, 4], but the field is {}.",
                     FieldString(boxes));
      }
    }
    SetSchema(std::move(fields));
  }

  bool TakesPending() const override { return true; }
  bool IsPostponable() const override {
    return !boxes_ || (*schema())[*boxes_].shape[1] == 4;
  }

  void Apply(Block& block, const StepContext& context) const override {
    constexpr uint64_t kChances = uint64_t{1} << 53;
    const auto threshold = static_cast<uint64_t>(options_.p * kChances);
    Conversion conversion = ConversionOfPixels(block, index_, context.pool);
    conversion.flips.resize(block.rows());
    std::vector<uint8_t> flips(block.rows());
    ForEachRow(block, [&](size_t row) {
      const uint64_t key = context.RowKey(options_.seed, block.addresses[row]);
      flips[row] = RandomBelow(key, 0, kChances) < threshold ? 1 : 0;
      conversion.flips[row] ^= flips[row];
    });
    if (boxes_) FlipBoxes(block, flips, context.pool);
    Postpone(block.columns[index_], std::move(conversion));
  }

 private:
  void FlipBoxes(Block& block, const std::vector<uint8_t>& flips,
                 BufferPool& pool) const {
    using Box = std::array<float, 4>;
    SettleColumn(block, *boxes_, pool);
    const Field& field = (*schema())[*boxes_];
    Column& column = block.columns[*boxes_];
    Arena arena(pool, std::max<size_t>(column.bytes, 4096));
    ForEachRow(block, [&](size_t row) {
      std::array<int64_t, 2> shape{};
      column.GetShape(field, row, shape.data());
      if (shape[0] > 0 && shape[1] != 4) {
        FailArgument("Boxes must be [N, 4], but the field {} has the shape {}.",
                     Quote(field.name), ShapeString({shape[0], shape[1]}));
      }
      std::array<int64_t, 3> image{};
      block.columns[index_].GetShape((*schema())[index_], row, image.data());
      const auto width = static_cast<float>(image[1]);
      const size_t bytes = shape[0] * sizeof(Box);
      char* out = arena.Reserve(bytes);
      const char* in = std::exchange(column.cells[row].data, out);
      for (size_t at = 0; at < bytes; at += sizeof(Box)) {
        Box box{};
        std::memcpy(box.data(), in + at, sizeof box);
        if (flips[row] != 0) {
          box = {width - box[2], box[1], width - box[0], box[3]};
        }
        std::memcpy(out + at, box.data(), sizeof box);
      }
      arena.Commit(bytes);
    });
    column.bytes = arena.used();
    column.owner = arena.Finish();
    column.exclusive = block.rows() == 1;
  }

  size_t index_;
  std::optional<size_t> boxes_;
  RandomFlipOptions options_;
};

}  // namespace
}  // namespace internal

Dataset Dataset::RandomFlip(const std::string& field,
                            const RandomFlipOptions& options,
                            const Location& at) const {
  return internal::MakeTransform<internal::FlipStep>(
      "RandomFlip", at, op_, internal::BatchingBefore(*op_), field, options);
}

}  // namespace pipeline
