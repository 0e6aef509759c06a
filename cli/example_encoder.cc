#include "cli/example_encoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <string_view>

#include "pipeline/error.h"

namespace pipeline::cli {
namespace {

template <typename List, typename T>
void Assign(const Tensor& tensor, FeatureValues& out) {
  if (!std::holds_alternative<List>(out)) out.emplace<List>();
  List& list = std::get<List>(out);
  list.resize(tensor.size());
  const auto* values = static_cast<const T*>(tensor.data());
  for (size_t i = 0; i < list.size(); ++i) {
    if constexpr (std::is_same_v<List, BytesList>) {
      list[i] = values[i];
    } else {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number.
      list[i] = static_cast<typename List::value_type>(values[i]);
    }
  }
}

Feature FeatureOf(const Field& field) {
  DType dtype = DType::kFloat32;
  if (IsInteger(field.dtype) || field.dtype == DType::kBool)
    dtype = DType::kInt64;
  if (IsString(field.dtype)) dtype = field.dtype;
  const bool parsable = std::ranges::count(field.shape, -1) < 2;
  return {dtype, parsable ? field.shape : Shape{-1}};
}

}  // namespace

std::string ExampleEncoder::Encode(const Element& record) {
  const std::vector<Field>& fields = record.fields();
  if (slots_.empty()) MakeSlots(fields);
  for (size_t i = 0; i < fields.size(); ++i) {
    const Tensor& tensor = record.tensors()[i];
    Store(fields[i].name, tensor, *slots_[i].values);
    if (slots_[i].shape != nullptr) *slots_[i].shape = tensor.shape();
  }
  ++records_;
  return EncodeExample(example_);
}

void ExampleEncoder::NoteRounding(const std::string& name, double value) {
  const auto rounded = static_cast<float>(value);
  if (rounded == value || std::isnan(value)) return;
  rounded_.insert(name);
  // Above 2^53 every float64 is whole, and that says nothing about it.
  const bool whole = std::abs(value) <= 0x1p53 && value == std::trunc(value);
  if (round_ || !(whole || std::isinf(rounded))) return;
  throw Error(
      Code::kInvalidArgument,
      fmt::format("In record {} of the input, the field '{}' holds {}, which "
                  "would become {:.0f} as a float32, the only floats that "
                  "Examples have. Give --round to accept that. In CSV and JSON "
                  "Lines, a --feature can give the field another type.",
                  records_, name, value, rounded));
}

void ExampleEncoder::MakeSlots(const std::vector<Field>& fields) {
  const auto add = [this](const std::string& name, const Feature& feature) {
    features_.emplace_back(name, feature);
    const auto [entry, is_new] = example_.try_emplace(name);
    if (!is_new) {
      throw Error(Code::kInvalidArgument,
                  fmt::format("The field '{}' has the name that another's "
                              "shape needs. Leave one out with --columns.",
                              name));
    }
    return &entry->second;
  };
  for (const Field& field : fields) {
    const int64_t rank = std::ssize(field.shape);
    slots_.push_back({add(field.name, FeatureOf(field)),
                      rank > 1
                          ? add(field.name + "/shape", {DType::kInt64, {rank}})
                          : nullptr});
  }
}

void ExampleEncoder::Store(const std::string& name, const Tensor& tensor,
                           FeatureValues& out) {
  switch (tensor.dtype()) {
    case DType::kBool:
      return Assign<Int64List, bool>(tensor, out);
    case DType::kInt8:
      return Assign<Int64List, int8_t>(tensor, out);
    case DType::kInt16:
      return Assign<Int64List, int16_t>(tensor, out);
    case DType::kInt32:
      return Assign<Int64List, int32_t>(tensor, out);
    case DType::kInt64:
      return Assign<Int64List, int64_t>(tensor, out);
    case DType::kUInt8:
      return Assign<Int64List, uint8_t>(tensor, out);
    case DType::kUInt16:
      return Assign<Int64List, uint16_t>(tensor, out);
    case DType::kUInt32:
      return Assign<Int64List, uint32_t>(tensor, out);
    case DType::kUInt64:
      for (const uint64_t value : tensor.flat<uint64_t>()) {
        if (value <= INT64_MAX) continue;
        throw Error(
            Code::kInvalidArgument,
            fmt::format("In record {} of the input, the field '{}' holds {}, "
                        "which is too large for an Example's int64.",
                        records_, name, value));
      }
      return Assign<Int64List, uint64_t>(tensor, out);
    case DType::kFloat16:
      return Assign<FloatList, Float16>(tensor, out);
    case DType::kBFloat16:
      return Assign<FloatList, BFloat16>(tensor, out);
    case DType::kFloat32:
      return Assign<FloatList, float>(tensor, out);
    case DType::kFloat64:
      for (const double value : tensor.flat<double>())
        NoteRounding(name, value);
      return Assign<FloatList, double>(tensor, out);
    case DType::kString:
    case DType::kText:
    case DType::kJson:
      return Assign<BytesList, std::string_view>(tensor, out);
  }
}

}  // namespace pipeline::cli
