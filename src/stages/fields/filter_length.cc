#include "src/base/fail.h"
#include "src/data/row_selection.h"
#include "src/engine/transform_op.h"
#include "src/stages/common/length_axis.h"

namespace pipeline {
namespace internal {
namespace {

class FilterLengthTransform final : public Transform {
 public:
  static constexpr const char* kType = "FilterLength";

  struct Arguments {
    std::string field;
    int64_t min = 0;
    int64_t max = INT64_MAX;
    std::optional<int64_t> axis;

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      arg("min", min);
      arg("max", max);
      arg("axis", axis);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    if (args.min < 0 || args.max < args.min)
      FailArgument("No length is from {} to {}.", args.min, args.max);
    op.rows = RowMapping::kSubset;
    op.upgrade.options = {"axis"};
    if (args.axis) return;
    // A state of version 1 went by the first axis, or by the bytes of json.
    const SchemaPtr& input = op.input.schema();
    op.upgrade = {
        .advice =
            "filter_length axis=0, and a list of JSON Lines Feature(\"json\")",
        .differs = input && AxisOf((*input)[FieldIndex(*input, args.field)],
                                   op.roles, args.axis) != 0,
        .differs_for_list = args.field};
  }

  FilterLengthTransform(const Arguments& args, TransformSetup& setup)
      : args_(args),
        index_(FieldIndex(setup.fields, args.field)),
        axis_(AxisOf(setup.fields[index_], setup.roles, args.axis)) {}

  void Apply(Block& block, TransformContext& context) const override {
    const ColumnView in = block.view(index_);
    FilterRows(block, context.pool(), [&](size_t row) {
      const int64_t length = in.length(row, axis_);
      return length >= args_.min && length <= args_.max;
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

  Arguments args_;
  size_t index_;
  size_t axis_;
};

const Factory kFilterLengthFactory("filter_length",
                                   TransformFromCall<FilterLengthTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::FilterLength(const std::string& field,
                              const LengthBounds& bounds,
                              const Location& at) const {
  return internal::MakeTransform<internal::FilterLengthTransform>(
      *this, {field, bounds.min, bounds.max.value_or(INT64_MAX), bounds.axis},
      at);
}

}  // namespace pipeline
