#include "src/stages/common/scalar_key.h"

#include <cmath>
#include <limits>

#include "src/base/fail.h"

namespace pipeline::internal {

double NumberOfRow(const ColumnView& column, size_t row) {
  switch (column.field().dtype) {
    case DType::kInt8:
      return column.value<int8_t>(row);
    case DType::kInt16:
      return column.value<int16_t>(row);
    case DType::kInt32:
      return column.value<int32_t>(row);
    case DType::kInt64:
      return static_cast<double>(column.value<int64_t>(row));
    case DType::kUInt16:
      return column.value<uint16_t>(row);
    case DType::kUInt32:
      return column.value<uint32_t>(row);
    case DType::kUInt64:
      return static_cast<double>(column.value<uint64_t>(row));
    case DType::kFloat16:
      return static_cast<float>(column.value<Float16>(row));
    case DType::kBFloat16:
      return static_cast<float>(column.value<BFloat16>(row));
    case DType::kFloat32:
      return column.value<float>(row);
    case DType::kFloat64:
      return column.value<double>(row);
    default:
      return column.value<uint8_t>(row);
  }
}

LengthLimit::LengthLimit(double value) : value_(value) {
  if (std::abs(value) < 0x1p63 && value == std::floor(value))
    whole_ = static_cast<int64_t>(value);
}

LengthLimit LengthLimit::Of(const Scalar& number) {
  const auto* whole = std::get_if<int64_t>(&number);
  return whole != nullptr ? LengthLimit(*whole)
                          : LengthLimit(std::get<double>(number));
}

int64_t LengthLimit::Whole(std::string_view name) const {
  if (whole_ && is_integer_) return *whole_;
  FailArgument(
      "{} is the float {}, but must be an integer, since the field is not a "
      "scalar number and its length is a count. If it should be a number, give "
      "the source a Feature for it.",
      name, value_);
}

std::string LengthLimit::ToString() const {
  return whole_ ? fmt::format("{}", *whole_) : fmt::format("{}", value_);
}

ScalarKey::ScalarKey(const Schema& schema,
                     const std::vector<std::string>& fields,
                     std::optional<int64_t> axis)
    : names_(Join(fields, Quote)) {
  for (const std::string& name : fields) {
    const size_t index = FieldIndex(schema, name);
    if (!IsScalarNumber(schema[index])) continue;
    if (axis) {
      FailArgument("The field {} has no axis {}.", FieldString(schema[index]),
                   *axis);
    }
    const DType dtype = schema[index].dtype;
    dtype_ = indices_.empty() || dtype == dtype_ ? dtype : DType::kFloat64;
    indices_.push_back(index);
  }
  if (!empty() && indices_.size() < fields.size()) {
    FailArgument(
        "The field {} counts by its value, which cannot be compared with the "
        "size of another field. Name only scalar numbers, or only arrays.",
        FieldString(schema[indices_[0]]));
  }
}

double ScalarKey::Of(const Block& block, size_t row) const {
  double largest = -std::numeric_limits<double>::infinity();
  for (const size_t index : indices_) {
    const double value = NumberOfRow(block.view(index), row);
    if (value > largest || std::isnan(value)) largest = value;
  }
  return largest;
}

double ScalarKey::Rounded(double limit) const {
  if (std::abs(limit) > std::numeric_limits<float>::max()) return limit;
  const auto single = static_cast<float>(limit);
  switch (dtype_) {
    case DType::kFloat16:
      return static_cast<float>(Float16::From(single));
    case DType::kBFloat16:
      return static_cast<float>(BFloat16::From(single));
    case DType::kFloat32:
      return single;
    default:
      return limit;
  }
}

std::string ScalarKey::Describe(double value) const {
  return fmt::format(
      "{}{} is {}", indices_.size() > 1 ? "largest of " : "", names_,
      dtype_ == DType::kFloat32 ? fmt::format("{}", static_cast<float>(value))
                                : fmt::format("{}", value));
}

}  // namespace pipeline::internal
