// RandomFlip and Normalize. Both only note what is to be done to the pixels.

#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "kernels/arithmetic.h"
#include "src/core/fail.h"
#include "src/core/tensors.h"
#include "src/queues/pending.h"
#include "src/runtime/transform.h"

namespace pipeline {
namespace internal {
namespace {

bool HasImageRank(const Field& field) {
  return field.shape.size() == 2 || field.shape.size() == 3;
}

// The name of the op that made the input's rows batches, or nothing.
std::string BatchingBefore(const Op& input) {
  const Op* op = &input;
  while (op->OnlyForwards() || dynamic_cast<const Transform*>(op) != nullptr) {
    op = &op->input();
  }
  return op->Regroups() ? op->info().name : "";
}

// A batch of grey images would pass for one image in colour.
void RefuseBatches(const std::string& batching) {
  if (batching.empty()) return;
  FailArgument("This works on single images, so it must come before {}.",
               batching);
}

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

class NormalizeStep : public Step {
 public:
  using Values = std::vector<double>;

  static std::string Describe(const OpInfo& /*op*/, const std::string& batching,
                              const std::string& name, const Values& mean,
                              const Values& stddev,
                              const NormalizeOptions& options) {
    RefuseBatches(batching);
    if (mean.empty() || stddev.empty() ||
        (mean.size() != stddev.size() && mean.size() > 1 &&
         stddev.size() > 1)) {
      FailArgument(
          "There are {} means and {} standard deviations, but each needs one "
          "value per channel, or one for all.",
          mean.size(), stddev.size());
    }
    for (const double value : mean) {
      if (!std::isfinite(static_cast<float>(value))) {
        FailArgument("A mean is {}, but must be finite.", value);
      }
    }
    for (const double value : stddev) {
      if (value <= 0 || !std::isnormal(static_cast<float>(value))) {
        FailArgument(
            "A standard deviation is {}, but must be finite and above 0.",
            value);
      }
    }
    const auto show = [](double value) { return fmt::format("{}", value); };
    return fmt::format("{}, mean=[{}], std=[{}], layout={}", Quote(name),
                       Join(mean, show), Join(stddev, show),
                       options.layout == ImageLayout::kCHW ? "CHW" : "HWC");
  }

  NormalizeStep(const OpInfo& op, Schema fields,
                const std::string& /*batching*/, const std::string& name,
                const Values& mean, const Values& stddev,
                const NormalizeOptions& options)
      : Step(op),
        index_(FieldIndex(fields, name)),
        from_(fields[index_]),
        mean_(mean.begin(), mean.end()),
        stddev_(stddev.begin(), stddev.end()),
        channels_(std::max(std::ssize(mean), std::ssize(stddev))),
        planar_(options.layout == ImageLayout::kCHW) {
    if ((from_.dtype != DType::kUInt8 && from_.dtype != DType::kFloat32) ||
        !HasImageRank(from_)) {
      FailArgument(
          "This needs a uint8 or float32 image, [H, W, C] or [H, W], but the "
          "field is {}.",
          FieldString(from_));
    }
    Shape shape = from_.shape;
    if (ChannelsOf(shape) >= 0) {
      CheckChannels(shape);
    } else if (channels_ > 1) {
      shape[2] = channels_;
    }
    fields[index_] = {name, DType::kFloat32, Arranged(shape)};
    SetSchema(std::move(fields));
    if (from_.dtype == DType::kUInt8) table_ = MakeTable();
  }

  bool TakesPending() const override { return true; }
  bool IsPostponable() const override {
    return table_ && ChannelsOf(from_.shape) >= 0;
  }

  void Apply(Block& block, const StepContext& context) const override {
    Column& column = block.columns[index_];
    Shape shape(from_.shape.size());
    if (ChannelsOf(from_.shape) < 0) {
      ForEachRow(block, [&](size_t row) {
        column.GetShape(from_, row, shape.data());
        CheckChannels(shape);
      });
    }
    if (table_) {
      Conversion conversion = ConversionOfPixels(block, index_, context.pool);
      conversion.table = table_;
      conversion.channels_first = planar_;
      Postpone(column, std::move(conversion));
    } else {
      ApplyToFloats(block, context.pool);
    }
    if (ChannelsOf(from_.shape) >= 0) return;  // The same axes vary, in order.
    Column arranged;
    for (size_t row = 0; row < block.rows(); ++row) {
      column.GetShape(from_, row, shape.data());
      arranged.Append((*schema())[index_], column.cells[row].data,
                      Arranged(shape));
    }
    column.cells = std::move(arranged.cells);
    column.more_extents = std::move(arranged.more_extents);
  }

 private:
  static int64_t ChannelsOf(const Shape& shape) {
    return shape.size() == 3 ? shape[2] : 1;
  }

  void CheckChannels(const Shape& shape) const {
    if (channels_ == 1 || ChannelsOf(shape) == channels_) return;
    FailArgument(
        "mean and std are for {} channels, but the image {} has the shape {}, "
        "and so {}.",
        channels_, Quote(from_.name), ShapeString(shape), ChannelsOf(shape));
  }

  Shape Arranged(const Shape& shape) const {
    return planar_ ? Shape{ChannelsOf(shape), shape[0], shape[1]} : shape;
  }

  // torchvision's arithmetic, step for step, on each of the 256 values.
  Tensor MakeTable() const {
    std::vector<float> levels;
    for (int level = 0; level < 256; ++level) {
      levels.insert(levels.end(), channels_, static_cast<float>(level) / 255);
    }
    Tensor table(DType::kFloat32, {channels_, 256});
    NormalizeFloats(reinterpret_cast<const char*>(levels.data()), 256,
                    channels_, mean_, stddev_, true,
                    table.flat<float>().data());
    return table;
  }

  // At once, since floats would cross the bus no narrower.
  void ApplyToFloats(Block& block, BufferPool& pool) const {
    SettleColumn(block, index_, pool);
    Column& column = block.columns[index_];
    Arena arena(pool, column.bytes);
    Shape shape(from_.shape.size());
    ForEachRow(block, [&](size_t row) {
      column.GetShape(from_, row, shape.data());
      const size_t bytes = ElementCount(shape) * sizeof(float);
      char* out = arena.Reserve(bytes);
      NormalizeFloats(std::exchange(column.cells[row].data, out),
                      shape[0] * shape[1], ChannelsOf(shape), mean_, stddev_,
                      planar_, reinterpret_cast<float*>(out));
      arena.Commit(bytes);
    });
    column.bytes = arena.used();
    column.owner = arena.Finish();
    column.exclusive = block.rows() == 1;
  }

  size_t index_;
  Field from_;
  std::vector<float> mean_;
  std::vector<float> stddev_;
  int64_t channels_;
  bool planar_;
  std::optional<Tensor> table_;  // For uint8.
};

}  // namespace
}  // namespace internal

Dataset Dataset::RandomFlip(const std::string& field,
                            const RandomFlipOptions& options,
                            const Location& at) const {
  return internal::MakeTransform<internal::FlipStep>(
      "RandomFlip", at, op_, internal::BatchingBefore(*op_), field, options);
}

Dataset Dataset::Normalize(const std::string& field,
                           const std::vector<double>& mean,
                           const std::vector<double>& stddev,
                           const NormalizeOptions& options,
                           const Location& at) const {
  return internal::MakeTransform<internal::NormalizeStep>(
      "Normalize", at, op_, internal::BatchingBefore(*op_), field, mean, stddev,
      options);
}

}  // namespace pipeline
