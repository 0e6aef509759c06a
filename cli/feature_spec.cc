#include "cli/feature_spec.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <string_view>

#include "cli/messages.h"

namespace pipeline::cli {
namespace {

template <typename T>
std::optional<T> Number(std::string_view text) {
  T number{};
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, number);
  if (error != std::errc() || end != last) return std::nullopt;
  return number;
}

template <typename T>
std::optional<Tensor> NumberTensor(std::string_view text) {
  const std::optional<T> number = Number<T>(text);
  return number ? std::optional(Tensor::Of(*number)) : std::nullopt;
}

std::optional<Tensor> ParseValue(std::string_view text, DType dtype) {
  if (IsString(dtype)) return Tensor::OfStrings({&text, 1}, {}, dtype);
  if (dtype == DType::kInt64) return NumberTensor<int64_t>(text);
  if (dtype == DType::kFloat32) return NumberTensor<float>(text);
  if (dtype == DType::kFloat64) return NumberTensor<double>(text);
  if (text != "true" && text != "false") return std::nullopt;
  return Tensor::Of(text == "true");
}

// "[-1,3]", or nothing for a scalar.
std::optional<Shape> ParseShape(std::string_view text) {
  Shape shape;
  if (text.empty()) return shape;
  if (!text.ends_with(']')) return std::nullopt;
  while (text != "]") {
    text.remove_prefix(text.find_first_not_of(' ', 1));
    const size_t end = text.find_first_of(",]");
    const std::optional<int64_t> size = Number<int64_t>(text.substr(0, end));
    if (!size || *size < -1) return std::nullopt;
    shape.push_back(*size);
    text.remove_prefix(end);
  }
  return shape;
}

}  // namespace

std::pair<std::string, std::string> SplitAssignment(const std::string& flag,
                                                    const std::string& text) {
  const size_t at = text.find('=');
  if (at == 0 || at == std::string::npos) {
    throw UsageError(
        fmt::format("{}: '{}' must begin with a name and '='.", flag, text));
  }
  return {text.substr(0, at), text.substr(at + 1)};
}

std::pair<std::string, Feature> ParseFeature(const std::string& text) {
  constexpr std::array kTypes = {
      DType::kInt64, DType::kFloat32, DType::kFloat64, DType::kBool,
      DType::kText,  DType::kString,  DType::kJson};
  const auto [name, type] = SplitAssignment("--feature", text);
  const size_t open = std::min(type.find('['), type.size());
  const std::optional<Shape> shape = ParseShape(type.substr(open));
  for (const DType dtype : kTypes) {
    if (shape && DTypeName(dtype) == type.substr(0, open)) {
      return {name, {dtype, *shape}};
    }
  }
  throw UsageError(fmt::format(
      "--feature: '{}' is not int64, float32, float64, bool, str, bytes or "
      "json, with or without a shape such as [-1] or [2,3].",
      type));
}

Features WithDefaults(Features features,
                      const std::map<std::string, std::string>& defaults) {
  for (const auto& entry : defaults) {
    const auto& [name, text] = entry;
    const auto found =
        std::find_if(features.begin(), features.end(),
                     [&](const auto& f) { return f.first == entry.first; });
    if (found == features.end()) {
      throw UsageError(
          fmt::format("--default {0}=... needs --feature {0}=TYPE.", name));
    }
    Feature& feature = found->second;
    feature.default_value = ParseValue(text, feature.dtype);
    if (!feature.default_value) {
      throw UsageError(fmt::format("--default: '{}' is no {}, as '{}' is.",
                                   text, DTypeName(feature.dtype), name));
    }
  }
  return features;
}

}  // namespace pipeline::cli
