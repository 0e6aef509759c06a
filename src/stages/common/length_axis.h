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

// For a field that has axes: whether its length is plainly along one of them.
inline bool HasLengthAxis(const Field& field, const Roles& roles) {
  const std::optional<int64_t> known = roles.Of(field.name).length_axis;
  return field.shape.size() == 1 ||
         (known ? known != kAxisMustBeGiven : VariableAxes(field) == 1);
}

// For a field that has axes. Throws InvalidArgument if it could be several.
inline size_t LengthAxis(const Field& field, const Roles& roles,
                         std::optional<int64_t> given) {
  const Shape& shape = field.shape;
  if (given && (*given < 0 || *given >= std::ssize(shape)))
    FailArgument("The field {} has no axis {}.", FieldString(field), *given);
  if (given || shape.size() == 1) return given.value_or(0);
  if (!HasLengthAxis(field, roles)) {
    FailArgument(
        "It is not clear along which axis the length of {} is. Give axis=, or "
        "declare a shape in which only that one varies.",
        FieldString(field));
  }
  const Role& role = roles.Of(field.name);
  if (role.length_axis && role.image.layout && shape.size() == 4)
    return 0;  // A list of images.
  return role.length_axis.value_or(std::ranges::find(shape, -1) -
                                   shape.begin());
}

// The option as the end of an op's arguments.
inline std::string DescribeAxis(std::optional<int64_t> axis) {
  return axis ? fmt::format(", axis={}", *axis) : "";
}

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_COMMON_LENGTH_AXIS_H_
