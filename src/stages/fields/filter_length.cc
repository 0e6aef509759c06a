#include <utility>

#include "src/base/fail.h"
#include "src/data/filter_rows.h"
#include "src/engine/per_schema.h"
#include "src/engine/task_stage.h"
#include "src/stages/common/length_axis.h"

namespace pipeline {
namespace internal {
namespace {

class FilterLengthOp : public RowOp {
 public:
  FilterLengthOp(OpInfo info, OpPtr input, std::string field,
                 const LengthBounds& bounds)
      : RowOp(std::move(info), std::move(input), RowMapping::kSubset),
        field_(std::move(field)),
        min_(bounds.min),
        max_(bounds.max.value_or(INT64_MAX)),
        axis_(bounds.axis),
        lengths_(schema(), [this](const Schema& fields) {
          return std::make_shared<const Lengths>(LengthsIn(fields));
        }) {
    if (min_ < 0 || max_ < min_)
      FailArgument("No length is from {} to {}.", min_, max_);
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override {
    return OpenFused(
        input(), args, [this, pool = &args.context.pool()](Block& block) {
          if (block.columns.empty()) return;
          const Lengths lengths = *lengths_.For(block.schema);
          FilterRows(block, *pool, [&](size_t row) {
            const int64_t length =
                block.view(lengths.index).length(row, lengths.axis);
            return length >= min_ && length <= max_;
          });
        });
  }

  // It went by the first axis, or by the bytes of json.
  Upgrade SinceVersion1() const override {
    if (axis_) return {.options = {"axis"}};
    const Field* field =
        schema() ? &(*schema())[FieldIndex(*schema(), field_)] : nullptr;
    return {
        .advice =
            "filter_length axis=0, and a list of JSON Lines Feature(\"json\")",
        .differs = field != nullptr && !field->shape.empty() &&
                   LengthAxis(*field, roles(), axis_) != 0,
        .differs_for_list = field_};
  }
  std::string Arguments() const override {
    return fmt::format("{}, min={}, max={}{}", Quote(field_), min_, max_,
                       DescribeAxis(axis_));
  }

 private:
  struct Lengths {
    size_t index;
    size_t axis;
  };

  Lengths LengthsIn(const Schema& fields) const {
    const size_t index = FieldIndex(fields, field_);
    const Field& field = fields[index];
    if (!field.shape.empty()) return {index, LengthAxis(field, roles(), axis_)};
    if (field.dtype == DType::kJson && axis_ != 0) {
      FailArgument(
          "The field {} is json, so its length would be that of its text. Read "
          "it with a feature or a shape, or give axis=0 to count bytes.",
          Quote(field.name));
    }
    if (!IsString(field.dtype) || axis_.value_or(0) != 0)
      FailArgument("The field {} has no length.", FieldString(field));
    return {index, 0};
  }

  std::string field_;
  int64_t min_;
  int64_t max_;
  std::optional<int64_t> axis_;
  PerSchema<Lengths> lengths_;
};

}  // namespace
}  // namespace internal

Dataset Dataset::FilterLength(const std::string& field,
                              const LengthBounds& bounds,
                              const Location& at) const {
  return internal::MakeDataset<internal::FilterLengthOp>("FilterLength", at,
                                                         op_, field, bounds);
}

}  // namespace pipeline
