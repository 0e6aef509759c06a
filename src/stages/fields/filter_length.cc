#include <utility>

#include "src/base/fail.h"
#include "src/data/row_selection.h"
#include "src/engine/transform_op.h"
#include "src/stages/common/length_axis.h"
#include "src/stages/common/scalar_key.h"

namespace pipeline {
namespace internal {
namespace {

class FilterLengthTransform final : public Transform {
 public:
  static constexpr const char* kType = "FilterLength";

  struct Arguments {
    std::string field;
    LengthLimit min;
    LengthLimit max;
    std::optional<int64_t> axis{};
  };

  static std::string Describe(const Arguments& args) {
    return fmt::format("{}, min={}, max={}{}", Quote(args.field),
                       args.min.ToString(), args.max.ToString(),
                       DescribeAxis(args.axis));
  }

  static void Declare(const Arguments& args, Declaration& op) {
    const bool rises = args.max.value() >= args.min.value();  // Not if NaN.
    if (args.min.value() < 0 || !rises) {
      FailArgument("No length is from {} to {}.", args.min.ToString(),
                   args.max.ToString());
    }
    op.rows = RowMapping::kSubset;
    op.upgrade.options = {"axis"};
    if (args.axis) return;
    // A state of version 1 went by the first axis, or by the bytes of json.
    const SchemaPtr& input = op.input.schema();
    if (input && IsScalarNumber((*input)[FieldIndex(*input, args.field)]))
      return;
    op.upgrade = {
        .advice =
            "filter_length axis=0, and a list of JSON Lines Feature(\"json\")",
        .differs = input && AxisOf((*input)[FieldIndex(*input, args.field)],
                                   op.roles, args.axis) != 0,
        .differs_for_list = args.field};
  }

  FilterLengthTransform(const Arguments& args, TransformSetup& setup)
      : index_(FieldIndex(setup.fields, args.field)),
        key_(setup.fields, {args.field}, args.axis),
        min_value_(key_.Rounded(args.min.value())),
        max_value_(key_.Rounded(args.max.value())) {
    if (!key_.empty()) return;
    axis_ = AxisOf(setup.fields[index_], setup.roles, args.axis);
    min_ = args.min.Whole("min");
    max_ = args.max.Whole("max");
  }

  void Apply(Block& block, TransformContext& context) const override {
    if (!key_.empty()) {
      return FilterRows(block, context.pool(), [&](size_t row) {
        const double value = key_.Of(block, row);
        return value >= min_value_ && value <= max_value_;
      });
    }
    const ColumnView in = block.view(index_);
    FilterRows(block, context.pool(), [&](size_t row) {
      const int64_t length = in.length(row, axis_);
      return length >= min_ && length <= max_;
    });
  }

 private:
  static size_t AxisOf(const Field& field, const Roles& roles,
                       std::optional<int64_t> given) {
    if (!field.shape.empty()) return LengthAxis(field, roles, given);
    if (field.dtype == DType::kJson && given != 0) {
      FailArgument(
          "The field {} is json, so its length would be that of its text. Read "
          "it with a feature or a shape, or give axis=0 to count bytes.",
          Quote(field.name));
    }
    if (!IsString(field.dtype) || given.value_or(0) != 0)
      FailArgument("The field {} has no length.", FieldString(field));
    return 0;
  }

  size_t index_;
  ScalarKey key_;
  double min_value_;  // These two are for a scalar number.
  double max_value_;
  size_t axis_ = 0;
  int64_t min_ = 0;
  int64_t max_ = 0;
};

Dataset MakeFilterLength(const Dataset& input,
                         FilterLengthTransform::Arguments args,
                         const Location& at) {
  const DeferredOps deferred(OpOf(input), Drops::kAnything, {args.field});
  args.field = deferred.fields()[0];
  return deferred.ApplyTo(MakeTransform<FilterLengthTransform>(
      Access::Wrap<Dataset>(deferred.input()), std::move(args), at));
}

const Factory kFilterLengthFactory("filter_length", [](CallReader& call) {
  Scalar max = INT64_MAX;
  call.Read("max", max);
  return MakeFilterLength(
      call.input(),
      {call.Get<std::string>("field"), LengthLimit::Of(call.Get<Scalar>("min")),
       LengthLimit::Of(max), call.Get<std::optional<int64_t>>("axis")},
      call.at());
});

}  // namespace
}  // namespace internal

Dataset Dataset::FilterLength(const std::string& field,
                              const LengthBounds& bounds,
                              const Location& at) const {
  using internal::LengthLimit;
  return internal::MakeFilterLength(
      *this,
      {field, LengthLimit(bounds.min),
       LengthLimit(bounds.max.value_or(INT64_MAX)), bounds.axis},
      at);
}

Dataset Dataset::FilterLength(const std::string& field, double min, double max,
                              const Location& at) const {
  using internal::LengthLimit;
  return internal::MakeFilterLength(
      *this, {field, LengthLimit(min), LengthLimit(max)}, at);
}

}  // namespace pipeline
