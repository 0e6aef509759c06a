// A scalar number, such as a duration, that stands in for a record's length.

#ifndef PIPELINE_STAGES_COMMON_SCALAR_KEY_H_
#define PIPELINE_STAGES_COMMON_SCALAR_KEY_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/data/block.h"

namespace pipeline::internal {

// For a field that IsScalarNumber().
double NumberOfRow(const ColumnView& column, size_t row);

// A limit on lengths. Only one on a scalar's value may be a double.
class LengthLimit {
 public:
  explicit LengthLimit(int64_t whole)
      : value_(static_cast<double>(whole)), whole_(whole), is_integer_(true) {}
  explicit LengthLimit(double value);
  // From an int64_t or a double.
  static LengthLimit Of(const Scalar& number);

  double value() const { return value_; }
  const std::optional<int64_t>& whole() const { return whole_; }
  // For the lengths of arrays. Throws InvalidArgument if it was a double,
  // which is meant for a value.
  int64_t Whole(std::string_view name) const;
  std::string ToString() const;

 private:
  double value_;
  std::optional<int64_t> whole_;
  bool is_integer_ = false;
};

class ScalarKey {
 public:
  // It is empty if the fields are no scalar numbers. Throws InvalidArgument if
  // only some are, or if they are and an axis is given.
  ScalarKey(const Schema& schema, const std::vector<std::string>& fields,
            std::optional<int64_t> axis);

  bool empty() const { return indices_.empty(); }
  // The largest of the row's values, or NaN if one of them is.
  double Of(const Block& block, size_t row) const;
  // The limit as the field would hold it, so that a float32 0.1 is not above a
  // limit of 0.1.
  double Rounded(double limit) const;
  // For a message: "'duration' is 2.5".
  std::string Describe(double value) const;

 private:
  std::vector<size_t> indices_;
  std::string names_;
  DType dtype_ = DType::kFloat64;  // If the fields differ, float64.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_COMMON_SCALAR_KEY_H_
