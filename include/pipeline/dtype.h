// The types that a tensor's elements can have.

#ifndef PIPELINE_DTYPE_H_
#define PIPELINE_DTYPE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

namespace pipeline {

enum class DType : uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kString,  // Any bytes: Python's `bytes`.
  kText,    // UTF-8: Python's `str`.
  kJson,    // A JSON value's text, or none for null. In Python, the value.
};

// NumPy's name for a number type; otherwise "bytes", "str" or "json".
std::string_view DTypeName(DType dtype);
// The reverse, which also takes TensorFlow's "string". Throws InvalidArgument.
DType ParseDType(std::string_view name);
// Bytes per element. An element of any string type is a std::string_view.
size_t DTypeSize(DType dtype);

constexpr bool IsString(DType dtype) { return dtype >= DType::kString; }
constexpr bool IsInteger(DType dtype) {
  return dtype >= DType::kInt8 && dtype <= DType::kUInt64;
}

// 16-bit floats. From() rounds to nearest, ties to even.
struct Float16 {
  uint16_t bits = 0;
  static Float16 From(float value);
  explicit operator float() const;
};
struct BFloat16 {
  uint16_t bits = 0;
  static BFloat16 From(float value);
  explicit operator float() const;
};

// The DType whose elements are `T`.
template <typename T>
constexpr DType DTypeOf() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::kBool;
  } else if constexpr (std::is_integral_v<T>) {
    const DType first = std::is_signed_v<T> ? DType::kInt8 : DType::kUInt8;
    const int step = sizeof(T) == 8 ? 3 : static_cast<int>(sizeof(T) / 2);
    return static_cast<DType>(static_cast<int>(first) + step);
  } else if constexpr (std::is_same_v<T, Float16>) {
    return DType::kFloat16;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return DType::kBFloat16;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::kFloat32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::kFloat64;
  } else {
    static_assert(std::is_same_v<T, std::string_view>, "Not an element type");
    return DType::kString;
  }
}

// One value, such as a padding value, that takes its type from where it is
// used. A value that the type cannot hold is an InvalidArgument there.
using Scalar = std::variant<int64_t, uint64_t, bool, double, std::string>;

}  // namespace pipeline

#endif  // PIPELINE_DTYPE_H_
