#include "tests/conformance/replay/json.h"

#include <fmt/core.h>

#include <cmath>
#include <string>
#include <vector>

namespace pipeline::conformance {
namespace {

template <typename T>
constexpr bool kIsHalf =
    std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

// Calls `use` with a value of the number type.
template <typename Use>
void WithType(DType dtype, const Use& use) {
  const auto among = [&](auto... values) {
    ((dtype == DTypeOf<decltype(values)>() ? use(values) : void()), ...);
  };
  among(bool{}, int8_t{}, int16_t{}, int32_t{}, int64_t{}, uint8_t{},
        uint16_t{}, uint32_t{}, uint64_t{}, Float16{}, BFloat16{}, float{},
        double{});
}

std::string FromHex(const std::string& hex) {
  std::string bytes;
  for (size_t i = 0; i < hex.size(); i += 2) {
    bytes += static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16));
  }
  return bytes;
}

std::string ToHex(std::string_view bytes) {
  std::string hex;
  for (const char byte : bytes) {
    hex += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  }
  return hex;
}

double ToDouble(const Json& value) {
  return value.is_string() ? std::stod(value.get<std::string>())
                           : value.get<double>();
}

Json FromDouble(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  return value;
}

}  // namespace

Tensor ToTensor(const Json& tensor) {
  const DType dtype = ParseDType(tensor.at("dtype").get<std::string>());
  const Shape shape = tensor.at("shape");
  const Json& values = tensor.at("values");
  if (IsString(dtype)) {
    std::vector<std::string> strings;
    for (const Json& hex : values) strings.push_back(FromHex(hex));
    return Tensor::Of(strings, shape);
  }
  Tensor result(dtype, shape);
  WithType(dtype, [&]<typename T>(T /*type*/) {
    const Json* value = values.get_ref<const Json::array_t&>().data();
    for (T& element : result.flat<T>()) {
      if constexpr (kIsHalf<T>) {
        element = T::From(static_cast<float>(ToDouble(*value++)));
      } else if constexpr (std::is_floating_point_v<T>) {
        element = static_cast<T>(ToDouble(*value++));
      } else {
        element = (value++)->get<T>();
      }
    }
  });
  return result;
}

Tuple ToTuple(const Json& tensors) {
  Tuple tuple;
  for (const Json& tensor : tensors) tuple.push_back(ToTensor(tensor));
  return tuple;
}

Json ToJson(const Tensor& tensor) {
  Json values = Json::array();
  const bool is_string = IsString(tensor.dtype());
  if (is_string) {
    for (const auto bytes : tensor.flat<std::string_view>()) {
      values.push_back(ToHex(bytes));
    }
  }
  WithType(tensor.dtype(), [&]<typename T>(T /*type*/) {
    for (const T element : tensor.flat<T>()) {
      if constexpr (kIsHalf<T>) {
        values.push_back(FromDouble(static_cast<float>(element)));
      } else if constexpr (std::is_floating_point_v<T>) {
        values.push_back(FromDouble(element));
      } else {
        values.push_back(element);
      }
    }
  });
  return {{"dtype", is_string ? "string" : DTypeName(tensor.dtype())},
          {"shape", tensor.shape()},
          {"values", values}};
}

Scalar ToScalar(const Json& tensor) {
  const Json& value = tensor.at("values").at(0);
  if (tensor.at("dtype") == "string") return FromHex(value);
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_unsigned()) return value.get<uint64_t>();
  if (value.is_number_integer()) return value.get<int64_t>();
  return ToDouble(value);
}

Json Gives(const std::optional<Tuple>& outputs) {
  if (!outputs) return Fails(Code::kOutOfRange);
  Json tensors = Json::array();
  for (const Tensor& tensor : *outputs) tensors.push_back(ToJson(tensor));
  return {{"outputs", tensors}};
}

Json Fails(Code code) { return {{"error", CodeName(code)}}; }

Json Row(const Json& tensor, int64_t index) {
  const Shape shape = tensor.at("shape");
  const Json& values = tensor.at("values");
  const int64_t size = std::ssize(values) / shape.at(0);
  const auto first = values.begin() + index * size;
  return {{"dtype", tensor.at("dtype")},
          {"shape", Shape(shape.begin() + 1, shape.end())},
          {"values", Json::array_t(first, first + size)}};
}

}  // namespace pipeline::conformance
