// Of uint8 images it only notes what each level becomes: the fill does the
// rest.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "kernels/arithmetic.h"
#include "src/base/fail.h"
#include "src/collate/deferred_conversion.h"
#include "src/data/tensors.h"
#include "src/engine/transform_op.h"
#include "src/stages/image/image_options.h"
#include "src/stages/image/pixels.h"

namespace pipeline {
namespace internal {

namespace {

using Values = std::vector<double>;

// What the means and deviations say of the values that they are for.
enum class ValueRange : uint8_t { kUnit, kLevels, kUnclear };

ValueRange RangeOfMoments(const Values& mean, const Values& stddev) {
  constexpr double kPlainlyALevel = 8;
  bool unit = true;
  bool levels = true;
  for (size_t c = 0; c < std::max(mean.size(), stddev.size()); ++c) {
    const double centre = mean[c % mean.size()];
    const double spread = stddev[c % stddev.size()];
    unit = unit && std::abs(centre) <= 1 && spread <= 1;
    levels = levels && (centre == 0 ? spread : centre) >= kPlainlyALevel;
  }
  return unit     ? ValueRange::kUnit
         : levels ? ValueRange::kLevels
                  : ValueRange::kUnclear;
}

class NormalizeTransform final : public Transform {
 public:
  static constexpr const char* kType = "Normalize";

  struct Arguments {
    std::string field;
    Values mean;
    Values stddev;
    NormalizeOptions options;

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      arg("mean", mean);
      arg("std", stddev);
      arg("layout", options.layout);
      arg("scale", options.scale);
      arg("to", options.to);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    const auto& [name, mean, stddev, options] = args;
    RefuseBatches(op.input);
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
    if (options.scale && !(*options.scale > 0 &&
                           std::isnormal(static_cast<float>(*options.scale)))) {
      FailArgument("scale is {}, but must be finite and above 0.",
                   *options.scale);
    }
    op.upgrade.options = {"scale"};
    op.too_large_to_send = true;
    Role& role = DeclareResult(op, name, options.to);
    role.image.layout = options.layout;
    role.image.levels = false;
    if (role.length_axis && options.layout == ImageLayout::kCHW)
      role.length_axis = 1;
  }

  NormalizeTransform(const Arguments& args, TransformSetup& setup)
      : index_(FieldIndex(setup.fields, args.field)),
        result_(AddResultField(setup.fields, index_, args.options.to)),
        from_(setup.fields[index_]),
        role_(setup.roles.Of(args.field)),
        mean_(args.mean.begin(), args.mean.end()),
        stddev_(args.stddev.begin(), args.stddev.end()),
        channels_(std::max(std::ssize(mean_), std::ssize(stddev_))),
        planar_(args.options.layout == ImageLayout::kCHW) {
    if ((from_.dtype != DType::kUInt8 && from_.dtype != DType::kFloat32) ||
        !HasImageRank(from_)) {
      FailArgument(
          "This needs a uint8 or float32 image, [H, W, C] or [H, W], or a clip "
          "of [T, H, W, C], but the field is {}.",
          FieldString(from_));
    }
    RefuseChannelsFirst(from_.name, from_.shape, role_);
    ChooseScale(RangeOfMoments(args.mean, args.stddev), args.options.scale);
    Shape shape = from_.shape;
    if (ChannelsOf(shape) >= 0) {
      CheckChannels(shape);
    } else if (channels_ > 1) {
      shape.back() = channels_;
    }
    setup.fields[result_].dtype = DType::kFloat32;
    setup.fields[result_].shape = Arranged(shape);
    if (from_.dtype == DType::kUInt8) table_ = MakeTable();
  }

  bool AcceptsDeferred() const override { return true; }
  bool IsDeferrable() const override {
    return table_ && result_ == index_ && ChannelsOf(from_.shape) >= 0 &&
           !MayHaveChannelsFirst(from_.shape, role_);
  }

  void Apply(Block& block, TransformContext& context) const override {
    AddResultColumn(block, index_, result_, context.pool());
    Column& column = block.columns[result_];
    const ColumnView in(from_, column);
    Shape shape(from_.shape.size());
    if (ChannelsOf(from_.shape) < 0 ||
        MayHaveChannelsFirst(from_.shape, role_)) {
      context.ForEachRow(block, [&](size_t row) {
        in.GetShape(row, shape.data());
        RefuseChannelsFirst(from_.name, shape, role_);
        CheckChannels(shape);
      });
    }
    if (!table_) return ApplyToFloats(block, context);
    Conversion conversion = ConversionOfPixels(block, result_, context.pool());
    conversion.table = table_;
    if (scale_ == kMaxLevel) conversion.moments = MomentsOfRgb();
    conversion.channels_first = planar_;
    Defer(column, std::move(conversion));
    if (ChannelsOf(from_.shape) >= 0) return;  // The same axes vary, in order.
    ColumnBuilder arranged(fields()[result_], column);
    for (size_t row = 0; row < block.rows(); ++row)
      arranged.SetShape(row, Arranged(in.shape(row)));
    column = arranged.Finish();
  }

 private:
  static constexpr float kMaxLevel = 255;

  void ChooseScale(ValueRange moments, std::optional<double> given) {
    if (given) {
      scale_ = static_cast<float>(*given);
    } else if (from_.dtype == DType::kFloat32 && !role_.image.levels) {
      expected_ = moments;
    } else if (moments == ValueRange::kUnit) {
      scale_ = kMaxLevel;
    } else if (moments == ValueRange::kUnclear) {
      FailArgument(
          "It is not clear whether mean and std are for values up to 1 or up "
          "to 255. Give scale=255 for the first, or scale=1 for the second.");
    }
  }

  // Not damage, since the other images would be as wrong without showing it.
  void CheckRange(std::span<const float> values) const {
    constexpr float kFarAboveOne = 32;
    float most = 0;
    for (const float value : values) most = value > most ? value : most;
    const auto is_fraction = [](float value) { return value > 0 && value < 1; };
    const bool too_high = expected_ == ValueRange::kUnit && most > kFarAboveOne;
    const bool too_low = expected_ == ValueRange::kLevels && most <= 1 &&
                         std::any_of(values.begin(), values.end(), is_fraction);
    if (!too_high && !too_low) return;
    Fail(Code::kFailedPrecondition,
         "The image {} has values up to {}, but mean and std are for values up "
         "to {}. Give scale=, by which the values are divided first: {}, or 1 "
         "if that is as it should be.",
         Quote(from_.name), most, too_high ? 1 : 255,
         too_high ? "255" : "1/255");
  }

  void CheckChannels(const Shape& shape) const {
    if (channels_ == 1 || ChannelsOf(shape) == channels_) return;
    FailArgument(
        "mean and std are for {} channels, but the image {} has the shape {}, "
        "and so {}.",
        channels_, Quote(from_.name), ShapeString(shape), ChannelsOf(shape));
  }

  Shape Arranged(const Shape& shape) const {
    if (!planar_) return shape;
    if (shape.size() == 4) return {shape[0], shape[3], shape[1], shape[2]};
    return {ChannelsOf(shape), shape[0], shape[1]};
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
      levels.insert(levels.end(), channels_,
                    static_cast<float>(level) / scale_);
    }
    Tensor table(DType::kFloat32, {channels_, 256});
    NormalizeFloats(reinterpret_cast<const char*>(levels.data()), 256,
                    channels_, mean_, stddev_, true,
                    table.flat<float>().data());
    return table;
  }

  // At once, since floats would cross the bus no narrower.
  void ApplyToFloats(Block& block, TransformContext& context) const {
    block.Materialize(result_, context.pool());
    const ColumnView column(from_, block.columns[result_]);
    ColumnBuilder out(fields()[result_], block.rows(), &context.pool());
    auto& scaled = context.WorkerState<std::vector<float>>();
    Shape shape(from_.shape.size());
    context.ForEachRow(block, [&](size_t row) {
      column.GetShape(row, shape.data());
      const size_t bytes = ElementCount(shape) * sizeof(float);
      const char* in = column.data(row);
      if (bytes > 0 && (scale_ != 1 || expected_ != ValueRange::kUnclear)) {
        scaled.resize(bytes / sizeof(float));
        std::memcpy(scaled.data(), in, bytes);
        CheckRange(scaled);
        if (scale_ != 1) {
          for (float& value : scaled) value /= scale_;
        }
        in = reinterpret_cast<const char*>(scaled.data());
      }
      char* room = out.Allocate(row, Arranged(shape));
      const int64_t pixels = FrameShape(shape)[0] * FrameShape(shape)[1];
      const size_t frame = pixels * ChannelsOf(shape) * sizeof(float);
      for (size_t at = 0; at < bytes; at += frame) {
        NormalizeFloats(in + at, pixels, ChannelsOf(shape), mean_, stddev_,
                        planar_, reinterpret_cast<float*>(room + at));
      }
    });
    block.columns[result_] = out.Finish();
  }

  size_t index_;
  size_t result_;
  Field from_;
  Role role_;
  std::vector<float> mean_;
  std::vector<float> stddev_;
  int64_t channels_;
  bool planar_;
  float scale_ = 1;
  ValueRange expected_ = ValueRange::kUnclear;  // Of floats that must show it.
  std::optional<Tensor> table_;                 // For uint8.
};

const Factory kNormalizeFactory("normalize",
                                TransformFromCall<NormalizeTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::Normalize(const std::string& field,
                           const std::vector<double>& mean,
                           const std::vector<double>& stddev,
                           const NormalizeOptions& options,
                           const Location& at) const {
  return internal::MakeTransform<internal::NormalizeTransform>(
      *this, {field, mean, stddev, options}, at);
}

}  // namespace pipeline
