// Right after normalize, it only notes the rectangles, and the fill erases
// them.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>
#include <vector>

#include "kernels/cast.h"
#include "kernels/convert.h"
#include "src/base/fail.h"
#include "src/collate/deferred_conversion.h"
#include "src/data/tensors.h"
#include "src/stages/image/image_options.h"
#include "src/stages/image/pixels.h"

namespace pipeline {
namespace internal {
namespace {

// The standard normal distribution, as equally likely values.
std::vector<double> NormalQuantiles() {
  std::vector<double> values(kErasedChoices);
  double x = 0;
  for (int i = kErasedChoices / 2; i < kErasedChoices; ++i) {
    const double above = 1 - (i + 0.5) / kErasedChoices;
    for (int step = 0; step < 6; ++step) {  // Of Newton's method.
      const double density =
          std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
      x += (std::erfc(x / std::numbers::sqrt2) / 2 - above) / density;
    }
    // Coarsely, so that the last bits of exp() and erfc() cannot show.
    values[i] = std::round(x * 0x1p16) * 0x1p-16;
    values[kErasedChoices - 1 - i] = -values[i];
  }
  return values;
}

// As EraseRow() takes them.
Tensor ErasedValues(const RandomEraseOptions& options, const Field& field) {
  const bool is_uint8 = field.dtype == DType::kUInt8;
  std::vector<double> values = options.value;
  if (values.empty()) values = {0};
  Shape shape = {std::ssize(values), 1};
  if (options.noise) {
    shape = {1, kErasedChoices};
    if (!is_uint8) values = NormalQuantiles();
    while (values.size() < kErasedChoices)
      values.push_back(static_cast<uint8_t>(values.size()));
  }
  for (const double value : values) {
    if (std::isfinite(value) &&
        (!is_uint8 || value == std::clamp(std::floor(value), 0.0, 255.0)))
      continue;
    FailArgument("value has {}, which the image {} cannot hold.", value,
                 FieldString(field));
  }
  Tensor cast(field.dtype, shape);
  CastValues(DType::kFloat64, reinterpret_cast<const char*>(values.data()),
             values.size(), field.dtype, static_cast<char*>(cast.data()));
  return cast;
}

class RandomEraseTransform final : public Transform {
 public:
  static constexpr const char* kType = "RandomErase";

  struct Arguments {
    std::string field;
    RandomEraseOptions options;

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      arg("p", options.p);
      arg("scale", options.scale);
      arg("ratio", options.ratio);
      arg("value", options.value, ShownUnlessZeros(options.value));
      arg("noise", options.noise);
      arg("layout", options.layout);
      arg("seed", options.seed);
      arg("to", options.to);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    const RandomEraseOptions& options = args.options;
    RefuseBatches(op.input);
    if (options.noise && !options.value.empty())
      FailArgument("Give either value or noise.");
    CheckShare("p", options.p);
    CheckWithin("scale", options.scale, 0, 1);
    CheckBounds("ratio", options.ratio);
    auto& layout = DeclareResult(op, args.field, options.to).image.layout;
    if (layout && options.layout && layout != options.layout)
      FailArgument("layout is not that which an earlier stage gave {}.",
                   Quote(args.field));
    if (!layout) layout = options.layout;
    op.random_draws = 1;
  }

  RandomEraseTransform(const Arguments& args, TransformSetup& setup)
      : index_(FieldIndex(setup.fields, args.field)),
        result_(AddResultField(setup.fields, index_, args.options.to)),
        input_(setup.fields[index_]),
        options_(args.options) {
    if ((input_.dtype != DType::kUInt8 && !IsFloat(input_.dtype)) ||
        !HasImageRank(input_)) {
      FailArgument(
          "This needs an image or a clip of uint8 or floats, but the field is "
          "{}.",
          FieldString(input_));
    }
    if (!options_.layout)
      options_.layout = setup.roles.Of(args.field).image.layout;
    values_ = ErasedValues(options_, input_);
    const std::span<const int64_t> frame = FrameShape(input_.shape);
    const bool is_fixed = std::ranges::count(frame, -1) == 0;
    checks_rows_ = !is_fixed && (frame.size() == 3 && !options_.layout);
    if (checks_rows_) return;
    const int64_t channels = Measure(input_.shape).channels;
    checks_rows_ = channels < 0;
    if (!checks_rows_) CheckPerChannel("value", values_.dim(0), channels);
  }

  bool AcceptsDeferred() const override { return true; }
  bool IsDeferrable() const override {
    return !checks_rows_ && result_ == index_;
  }

  void Apply(Block& block, TransformContext& context) const override {
    AddResultColumn(block, index_, result_, context.pool());
    Column& column = block.columns[result_];
    const ColumnView in(input_, column);
    Shape shape(input_.shape.size());
    std::vector<Erasure> erasures(block.rows());
    context.ForEachRow(block, [&](size_t row) {
      in.GetShape(row, shape.data());
      const Frame frame = Measure(shape);
      CheckPerChannel("value", values_.dim(0), frame.channels);
      erasures[row] =
          Choose(frame.size,
                 Draws(context.RowKey(options_.seed, block.addresses[row])));
    });
    if (const Conversion* pending = DeferredConversion(column);
        CanJoin(pending)) {
      Conversion both = *pending;
      both.erasures = std::move(erasures);
      both.erased_values = values_;
      return Defer(column, std::move(both));
    }
    block.Materialize(result_, context.pool());
    ColumnBuilder out(input_, column, &context.pool());
    context.ForEachRow(block, [&](size_t row) {
      if (erasures[row].rows.size == 0) return;
      in.GetShape(row, shape.data());
      char* image = out.Allocate(row, shape);
      std::copy_n(in.data(row), in.size(row) * DTypeSize(input_.dtype), image);
      EraseRow(shape, Measure(shape).channels_first, erasures[row], values_,
               image);
    });
    column = out.Finish();
  }

 private:
  struct Frame {
    ImageSize size;
    int64_t channels;
    bool channels_first;
  };

  Frame Measure(std::span<const int64_t> row) const {
    constexpr int64_t kFewChannels = 4;
    const std::span<const int64_t> shape = FrameShape(row);
    if (shape.size() == 2) return {{shape[0], shape[1]}, 1, false};
    if (!options_.layout &&
        (shape[0] <= kFewChannels) == (shape[2] <= kFewChannels)) {
      // Not damage, since every image would be dropped.
      Fail(Code::kFailedPrecondition,
           "The shape {} of {} does not tell where its channels are. Give "
           "layout='HWC' or 'CHW'.",
           ShapeString({row.begin(), row.end()}), Quote(input_.name));
    }
    if (options_.layout ? options_.layout == ImageLayout::kCHW
                        : shape[0] <= kFewChannels)
      return {{shape[1], shape[2]}, shape[0], true};
    return {{shape[0], shape[1]}, shape[2], false};
  }

  // Whether it is a conversion of bytes that sees the axes as this stage does.
  bool CanJoin(const Conversion* pending) const {
    return pending != nullptr && pending->table && pending->erasures.empty() &&
           options_.layout &&
           pending->channels_first == (options_.layout == ImageLayout::kCHW);
  }

  // As torchvision draws it, whose ratio is the height over the width here.
  Erasure Choose(ImageSize image, Draws draws) const {
    constexpr int kAttempts = 10;
    if (!draws.Chance(options_.p)) return {};
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      const auto [columns, rows] =
          DrawSize(image, options_.scale, options_.ratio, draws);
      if (rows >= image.height || columns >= image.width) continue;
      return {DrawPlace(rows, image.height, draws),
              DrawPlace(columns, image.width, draws), draws.Below(UINT64_MAX)};
    }
    return {};
  }

  size_t index_;
  size_t result_;
  Field input_;
  RandomEraseOptions options_;  // With the layout, if that is known.
  Tensor values_;
  bool checks_rows_ = false;  // Then it may refuse one.
};

const Factory kRandomEraseFactory("random_erase",
                                  TransformFromCall<RandomEraseTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::RandomErase(const std::string& field,
                             const RandomEraseOptions& options,
                             const Location& at) const {
  return internal::MakeTransform<internal::RandomEraseTransform>(
      *this, {field, options}, at);
}

}  // namespace pipeline
