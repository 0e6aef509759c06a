// Of uint8 images it only notes what each level becomes: the fill does the
// rest.

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/arithmetic.h"
#include "src/core/fail.h"
#include "src/core/tensors.h"
#include "src/queues/pending.h"
#include "src/runtime/transform.h"
#include "src/stages/pixels.h"

namespace pipeline {
namespace internal {
namespace {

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
      conversion.moments = MomentsOfRgb();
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

  RgbMoments MomentsOfRgb() const {
    RgbMoments moments{};
    for (size_t c = 0; c < 3; ++c) {
      moments.mean[c] = mean_[c % mean_.size()];
      moments.stddev[c] = stddev_[c % stddev_.size()];
    }
    return moments;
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
