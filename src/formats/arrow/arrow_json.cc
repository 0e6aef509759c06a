// Nested Arrow values as the text of JSON.

#include "src/formats/arrow/arrow_values.h"

#include <array>
#include <charconv>
#include <cmath>

#include "src/base/text.h"

namespace pipeline::internal {
namespace {

template <typename Number>
void AppendArrowDigits(Number number, std::string& out) {
  std::array<char, 32> digits{};
  out.append(digits.data(),
             std::to_chars(digits.begin(), digits.end(), number).ptr);
}

// JSON has no words for the first three, so they get those of Python's `json`.
void AppendArrowFloat(double number, std::string& out) {
  if (std::isnan(number)) {
    out += "NaN";
  } else if (std::isinf(number)) {
    out += number > 0 ? "Infinity" : "-Infinity";
  } else {
    const size_t begin = out.size();
    AppendArrowDigits(number, out);
    if (out.find_first_of(".e", begin) == std::string::npos) out += ".0";
  }
}

void AppendArrowNumber(const ArrowValues& values, int64_t i, std::string& out) {
  switch (values.type().dtype) {
    case DType::kFloat16:
      return AppendArrowFloat(
          static_cast<float>(Float16{values.At<uint16_t>(i)}), out);
    case DType::kFloat32:
      return AppendArrowFloat(values.At<float>(i), out);
    case DType::kFloat64:
      return AppendArrowFloat(values.At<double>(i), out);
    case DType::kUInt64:
      return AppendArrowDigits(values.At<uint64_t>(i), out);
    default:
      return AppendArrowDigits(values.Integer(i), out);
  }
}

void AppendArrowList(const ArrowValues& values, int64_t i,
                     std::span<const size_t> route, std::string& out) {
  const ArrowValues items = values.Child(0);
  // A map is an object, if its keys can be an object's.
  const bool object = route.empty() && values.type().format == "+m" &&
                      items.type().children[0].decoded().dtype == DType::kText;
  out += object ? '{' : '[';
  const int64_t begin = values.Begin(i);
  for (int64_t item = begin, end = values.Begin(i + 1); item < end; ++item) {
    if (item > begin) out += ',';
    if (object) {
      AppendArrowJson(items.Child(0), items.Begin(item), {}, out);
      out += ':';
      AppendArrowJson(items.Child(1), items.Begin(item), {}, out);
    } else {
      AppendArrowJson(items, item, route.subspan(route.empty() ? 0 : 1), out);
    }
  }
  out += object ? '}' : ']';
}

void AppendArrowStruct(const ArrowValues& values, int64_t i, std::string& out) {
  out += '{';
  for (size_t child = 0; child < values.type().children.size(); ++child) {
    if (child > 0) out += ',';
    AppendJsonString(values.type().children[child].name, /*short_escapes=*/true,
                     out);
    out += ':';
    AppendArrowJson(values.Child(child), values.Begin(i), {}, out);
  }
  out += '}';
}

}  // namespace

void AppendArrowJson(const ArrowValues& values, int64_t i,
                     std::span<const size_t> route, std::string& out) {
  using Kind = ArrowType::Kind;
  switch (values.IsNull(i) ? Kind::kNull : values.type().kind) {
    case Kind::kBool:
      out += values.Bool(i) ? "true" : "false";
      return;
    case Kind::kNumber:
      return AppendArrowNumber(values, i, out);
    case Kind::kDecimal:
      if (values.type().dtype == DType::kInt64 && !values.Overflows(i)) {
        return AppendArrowDigits(values.WholeDecimal(i), out);
      }
      return AppendArrowFloat(values.Decimal(i), out);
    case Kind::kBytes:
      return AppendJsonString(values.Bytes(i), /*short_escapes=*/true, out);
    case Kind::kDictionary:
      return AppendArrowJson(values.Dictionary(), values.Integer(i), {}, out);
    case Kind::kList:
      return AppendArrowList(values, i, route, out);
    case Kind::kStruct:
      if (route.empty()) return AppendArrowStruct(values, i, out);
      return AppendArrowJson(values.Child(route[0]), values.Begin(i),
                             route.subspan(1), out);
    default:
      out += "null";
  }
}

}  // namespace pipeline::internal
