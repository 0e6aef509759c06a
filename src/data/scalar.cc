// Single values from options, such as paddings and defaults, as tensors.

#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <vector>

#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/base/text.h"
#include "src/data/schema.h"
#include "src/data/tensors.h"

namespace pipeline::internal {
namespace {

// A long double holds every 64-bit integer exactly.
template <typename T>
std::optional<Tensor> ToInteger(long double number) {
  const bool fits = number >= std::numeric_limits<T>::min() &&
                    number <= std::numeric_limits<T>::max() &&
                    number == std::trunc(number);
  return fits ? std::optional(Tensor::Of(static_cast<T>(number)))
              : std::nullopt;
}

template <typename T>
std::optional<Tensor> UnlessOverflowed(long double number, T rounded) {
  if (std::isfinite(number) && std::isinf(static_cast<float>(rounded))) {
    return std::nullopt;
  }
  return Tensor::Of(rounded);
}

std::optional<Tensor> ToNumber(long double number, DType dtype) {
  const auto narrow = static_cast<float>(number);
  switch (dtype) {
    case DType::kBool:
      return ToInteger<bool>(number);
    case DType::kInt8:
      return ToInteger<int8_t>(number);
    case DType::kInt16:
      return ToInteger<int16_t>(number);
    case DType::kInt32:
      return ToInteger<int32_t>(number);
    case DType::kInt64:
      return ToInteger<int64_t>(number);
    case DType::kUInt8:
      return ToInteger<uint8_t>(number);
    case DType::kUInt16:
      return ToInteger<uint16_t>(number);
    case DType::kUInt32:
      return ToInteger<uint32_t>(number);
    case DType::kUInt64:
      return ToInteger<uint64_t>(number);
    case DType::kFloat16:
      return UnlessOverflowed(number, Float16::From(narrow));
    case DType::kBFloat16:
      return UnlessOverflowed(number, BFloat16::From(narrow));
    case DType::kFloat32:
      return UnlessOverflowed(number, narrow);
    case DType::kFloat64:
      return Tensor::Of(static_cast<double>(number));
    default:
      return std::nullopt;
  }
}

Tensor ToJson(const Scalar& value) {
  std::string json = ScalarString(value);
  if (const auto* text = std::get_if<std::string>(&value)) {
    json = JsonString(*text);
  } else if (json.ends_with("nan")) {
    json = "NaN";
  } else if (json.ends_with("inf")) {
    json = json[0] == '-' ? "-Infinity" : "Infinity";
  }
  const std::string_view view = json;
  return CopyToTensor(DType::kJson, {}, &view, nullptr);
}

Scalar ElementOf(const Tensor& tensor, size_t i) {
  if (IsString(tensor.dtype())) {
    return std::string(tensor.flat<std::string_view>()[i]);
  }
  switch (tensor.dtype()) {
    case DType::kInt32:
      return int64_t{tensor.flat<int32_t>()[i]};
    case DType::kInt64:
      return tensor.flat<int64_t>()[i];
    case DType::kFloat32:
      return double{tensor.flat<float>()[i]};
    case DType::kFloat64:
      return tensor.flat<double>()[i];
    default:
      FailArgument("A default cannot be given as {}.",
                   DTypeName(tensor.dtype()));
  }
}

}  // namespace

Tensor ScalarToTensor(const Scalar& value, DType dtype) {
  if (dtype == DType::kJson) return ToJson(value);
  std::optional<Tensor> tensor = std::visit(
      [dtype]<typename T>(const T& held) -> std::optional<Tensor> {
        if constexpr (std::is_same_v<T, std::string>) {
          const std::string_view view = held;
          if (!IsString(dtype)) return std::nullopt;
          if (dtype == DType::kText && !IsUtf8(view)) return std::nullopt;
          return CopyToTensor(dtype, {}, &view, nullptr);
        } else {
          return ToNumber(held, dtype);
        }
      },
      value);
  if (!tensor) {
    FailArgument("The value {} does not fit the dtype {}.", ScalarString(value),
                 DTypeName(dtype));
  }
  return *std::move(tensor);
}

std::string ScalarString(const Scalar& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return Quote(*text);
  return std::visit([](const auto& held) { return fmt::format("{}", held); },
                    value);
}

Tensor ConvertDefault(const Tensor& given, const Field& field) {
  const bool fill = given.rank() == 0 && VariableAxes(field) == 0;
  if (!fill && !ShapeFits(given.shape(), field.shape)) {
    FailArgument(
        "The default of {}: {}{} has the shape {}.{}", Quote(field.name),
        DTypeName(field.dtype), ShapeString(field.shape),
        ShapeString(given.shape()),
        given.rank() == 0 ? " A padding value is an option of batch." : "");
  }
  Tensor converted(field.dtype, fill ? field.shape : given.shape());
  const size_t size = DTypeSize(field.dtype);
  const bool as_is =
      field.dtype == DType::kJson
          ? IsString(given.dtype())
          : given.dtype() == field.dtype && field.dtype != DType::kText;
  std::vector<Tensor> elements;
  for (int64_t i = 0; i < converted.size(); ++i) {
    const size_t from = fill ? 0 : i;
    if (!as_is && elements.size() == from) {
      elements.push_back(ScalarToTensor(ElementOf(given, from), field.dtype));
    }
    std::memcpy(static_cast<char*>(converted.data()) + i * size,
                as_is ? static_cast<const char*>(given.data()) + from * size
                      : elements.back().data(),
                size);
  }
  return CopyToTensor(field.dtype, converted.shape(), converted.data(),
                      nullptr);
}

std::string DescribeDefault(const Tensor& value) {
  uint64_t hash = 0;
  if (IsString(value.dtype())) {
    for (const auto view : value.flat<std::string_view>()) {
      hash = HashBytes(view, hash);
    }
  } else {
    hash =
        HashBytes({static_cast<const char*>(value.data()), value.byte_size()});
  }
  return fmt::format(" or {:08x}", hash >> 32);
}

}  // namespace pipeline::internal
