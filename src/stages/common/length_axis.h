// Along which axis a field's length is.

#ifndef PIPELINE_STAGES_COMMON_LENGTH_AXIS_H_
#define PIPELINE_STAGES_COMMON_LENGTH_AXIS_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "src/base/fail.h"
#include "src/engine/op.h"

namespace pipeline::internal {

// As Role::length_axis, for a field that has an axis of records too.
inline constexpr int64_t kAxisMustBeGiven = -1;

// For a field that has axes. Throws InvalidArgument if it could be several.
inline size_t LengthAxis(const Field& field, const Roles& roles,
                         std::optional<int64_t> given) {
  const Shape& shape = field.shape;
  if (given && (*given < 0 || *given >= std::ssize(shape)))
    FailArgument("The field {} has no axis {}.", FieldString(field), *given);
  if (given || shape.size() == 1) return given.value_or(0);
  const std::optional<int64_t> known = roles.Of(field.name).length_axis;
  if (known && known != kAxisMustBeGiven) return *known;
  if (known || VariableAxes(field) != 1) {
    FailArgument(
        "It is not clear along which axis the length of {} is. Give axis=, or "
        "declare a shape in which only that one varies.",
        FieldString(field));
  }
  return std::find(shape.begin(), shape.end(), -1) - shape.begin();
}

// The option as the end of an op's arguments.
inline std::string DescribeAxis(std::optional<int64_t> axis) {
  return axis ? fmt::format(", axis={}", *axis) : "";
}

// Reads rows' sizes on one axis of a field, or a scalar string's bytes.
class AxisReader {
 public:
  AxisReader(const Field& field, size_t axis)
      : fixed_(field.shape.empty() ? -1 : field.shape[axis]),
        earlier_(std::count(field.shape.begin(),
                            field.shape.begin() + static_cast<ptrdiff_t>(axis),
                            -1)),
        more_(Column::MorePerRow(field)) {}

  int64_t Of(const Column& column, size_t row) const {
    if (fixed_ >= 0) return fixed_;
    return earlier_ == 0 ? column.cells[row].extent
                         : column.more_extents[row * more_ + earlier_ - 1];
  }

 private:
  int64_t fixed_;
  size_t earlier_;  // The variable axes before it.
  size_t more_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_COMMON_LENGTH_AXIS_H_
