// A shape with at most one variable size, which follows from the number of
// values.

#ifndef PIPELINE_DATA_FLAT_SHAPE_H_
#define PIPELINE_DATA_FLAT_SHAPE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "pipeline/tensor.h"
#include "src/base/fail.h"
#include "src/data/tensors.h"

namespace pipeline::internal {

class FlatShape {
 public:
  explicit FlatShape(const Shape& shape) {
    Shape fixed = shape;
    const size_t variable = std::erase(fixed, -1);
    variable_ = variable > 0;
    unit_ = ElementCount(fixed);
    if (variable > 1 || (variable_ && unit_ == 0)) {
      FailArgument("A number of values cannot settle the shape {}.",
                   ShapeString(shape));
    }
  }

  bool variable() const { return variable_; }
  // The product of the fixed sizes.
  size_t unit() const { return unit_; }

  // The variable size, or 0 if there is none. Nothing if `count` does not fit.
  std::optional<int64_t> LengthFor(size_t count) const {
    if (!variable_)
      return count == unit_ ? std::optional<int64_t>(0) : std::nullopt;
    if (unit_ == 1) return count;
    return count % unit_ == 0 ? std::optional<int64_t>(count / unit_)
                              : std::nullopt;
  }

  // For an error: "80" or "a multiple of 80", where 80 is unit() * `scale`.
  std::string Needs(size_t scale) const {
    return (variable_ ? "a multiple of " : "") + std::to_string(unit_ * scale);
  }

 private:
  bool variable_ = false;
  size_t unit_ = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_DATA_FLAT_SHAPE_H_
