#include "src/formats/arrow/arrow_values.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <utility>

namespace pipeline::internal {
namespace {

// The numbers after the colon of a format such as "d:19,4".
std::vector<int64_t> FormatNumbers(std::string_view format) {
  std::vector<int64_t> numbers;
  const char* end = format.data() + format.size();
  for (const char* next = format.data() + format.find(':'); next != end;) {
    next = std::from_chars(next + 1, end, numbers.emplace_back()).ptr;
  }
  return numbers;
}

// False if it is not one of a number.
bool ParseNumberFormat(std::string_view format, DType& dtype) {
  using enum DType;
  static constexpr std::string_view kLetters = "csilCSILefg";
  static constexpr std::array kTypes = {kInt8,    kInt16,   kInt32,  kInt64,
                                        kUInt8,   kUInt16,  kUInt32, kUInt64,
                                        kFloat16, kFloat32, kFloat64};
  if (format.size() == 1 && kLetters.find(format) != kLetters.npos) {
    dtype = kTypes[kLetters.find(format)];
    return true;
  }
  if (!format.starts_with('t') || format.starts_with("ti")) return false;
  dtype =
      format == "tdD" || format == "tts" || format == "ttm" ? kInt32 : kInt64;
  return true;
}

}  // namespace

ArrowType::ArrowType(const ArrowSchema& schema)
    : name(schema.name != nullptr ? schema.name : ""), format(schema.format) {
  children.reserve(schema.n_children);
  for (int64_t i = 0; i < schema.n_children; ++i) {
    children.emplace_back(*schema.children[i]);
  }
  const std::string_view text = format;
  const auto set = [this](Kind new_kind, DType new_dtype, Bounds new_bounds) {
    kind = new_kind;
    dtype = new_dtype;
    bounds = new_bounds;
    if (bounds == Bounds::kFixed) {
      width = kind == Kind::kStruct ? 1 : FormatNumbers(format)[0];
    }
  };
  const Bounds offsets =
      text.ends_with('U') || text.ends_with('Z') || text.ends_with('L')
          ? Bounds::kOffsets64
      : text.starts_with('v') ? Bounds::kViews
                              : Bounds::kOffsets32;
  if (ParseNumberFormat(text, dtype)) {
    kind = Kind::kNumber;
    width = static_cast<int64_t>(DTypeSize(dtype));
    if (schema.dictionary != nullptr) {
      children.emplace_back(*schema.dictionary);
      kind = children[0].nested() ? Kind::kUnknown : Kind::kDictionary;
    }
  } else if (text == "n") {
    kind = Kind::kNull;
  } else if (text == "b") {
    set(Kind::kBool, DType::kBool, offsets);
  } else if (text == "u" || text == "U" || text == "vu") {
    set(Kind::kBytes, DType::kText, offsets);
  } else if (text == "z" || text == "Z" || text == "vz") {
    set(Kind::kBytes, DType::kString, offsets);
  } else if (text.starts_with("w:")) {
    set(Kind::kBytes, DType::kString, Bounds::kFixed);
  } else if (text == "+l" || text == "+L" || text == "+m") {
    set(Kind::kList, DType::kJson, offsets);
  } else if (text.starts_with("+w:")) {
    set(Kind::kList, DType::kJson, Bounds::kFixed);
  } else if (text == "+s") {
    set(Kind::kStruct, DType::kJson, Bounds::kFixed);
    for (size_t i = 0; i < children.size(); ++i)
      members.emplace(children[i].name, i);
  } else if (text.starts_with("d:")) {
    const std::vector<int64_t> numbers = FormatNumbers(text);
    const bool whole = numbers.size() < 2 || numbers[1] == 0;
    set(Kind::kDecimal, whole ? DType::kInt64 : DType::kFloat64, offsets);
    width = numbers.size() > 2 ? numbers[2] / 8 : 16;
    divisor = std::pow(10.0, numbers.size() > 1 ? numbers[1] : 0);
  }
}

// The number of pairs, and then each key and each value after its length.
bool HasArrowMetadata(const ArrowSchema& schema, std::string_view key) {
  const char* next = schema.metadata;
  if (next == nullptr) return false;
  const auto read_count = [&next] {
    return static_cast<size_t>(
        LoadUnaligned<int32_t>(std::exchange(next, next + sizeof(int32_t))));
  };
  const size_t texts = 2 * read_count();
  for (size_t i = 0; i < texts; ++i) {
    const size_t size = read_count();
    if (i % 2 == 0 && std::string_view(next, size) == key) return true;
    next += size;
  }
  return false;
}

bool ArrowValues::MayHaveNulls() const {
  if (type_->kind == ArrowType::Kind::kNull) return true;
  return (array_->null_count != 0 && Buffer(0) != nullptr) ||
         (type_->kind == ArrowType::Kind::kDictionary &&
          Dictionary().MayHaveNulls());
}

bool ArrowValues::IsNull(int64_t i) const {
  if (type_->kind == ArrowType::Kind::kNull) return true;
  return (array_->null_count != 0 && Buffer(0) != nullptr && !Bit(0, i)) ||
         (type_->kind == ArrowType::Kind::kDictionary &&
          Dictionary().IsNull(Integer(i)));
}

int64_t ArrowValues::Integer(int64_t i) const {
  switch (type_->dtype) {
    case DType::kInt8:
      return At<int8_t>(i);
    case DType::kInt16:
      return At<int16_t>(i);
    case DType::kInt32:
      return At<int32_t>(i);
    case DType::kUInt8:
      return At<uint8_t>(i);
    case DType::kUInt16:
      return At<uint16_t>(i);
    case DType::kUInt32:
      return At<uint32_t>(i);
    default:
      return At<int64_t>(i);
  }
}

// Two's complement in 32-bit words, the least significant first.
double ArrowValues::Decimal(int64_t i) const {
  const char* bytes = Address(i);
  long double number = LoadUnaligned<int32_t>(bytes + type_->width - 4);
  for (int64_t at = type_->width - 8; at >= 0; at -= 4) {
    number = number * 0x1p32L + LoadUnaligned<uint32_t>(bytes + at);
  }
  return static_cast<double>(number) / type_->divisor;
}

bool ArrowValues::Overflows(int64_t i) const {
  if (type_->kind == ArrowType::Kind::kDictionary) {
    return Dictionary().Overflows(Integer(i));
  }
  if (type_->kind != ArrowType::Kind::kDecimal ||
      type_->dtype != DType::kInt64 || type_->width <= 8) {
    return false;
  }
  const char sign = WholeDecimal(i) < 0 ? '\xff' : '\0';
  const std::string_view high(Address(i) + 8, type_->width - 8);
  return high.find_first_not_of(sign) != std::string_view::npos;
}

int64_t ArrowValues::WholeDecimal(int64_t i) const {
  return type_->width == 4 ? LoadUnaligned<int32_t>(Address(i))
                           : LoadUnaligned<int64_t>(Address(i));
}

std::string_view ArrowValues::Bytes(int64_t i) const {
  if (type_->bounds == ArrowType::Bounds::kViews) {
    // Its length, and then the bytes, or a prefix, a buffer and an offset.
    constexpr size_t kLongestInline = 12;
    const char* view = Buffer(1) + (i + array_->offset) * 16;
    const size_t size = LoadUnaligned<uint32_t>(view);
    if (size <= kLongestInline) return {view + 4, size};
    return {Buffer(2 + LoadUnaligned<int32_t>(view + 8)) +
                LoadUnaligned<int32_t>(view + 12),
            size};
  }
  const int64_t begin = Begin(i);
  return {Buffer(type_->bounds == ArrowType::Bounds::kFixed ? 1 : 2) + begin,
          static_cast<size_t>(Begin(i + 1) - begin)};
}

void ArrowValues::Load(int64_t i, char* out) const {
  const auto store = [out](const auto& value) {
    std::memcpy(out, &value, sizeof value);
  };
  switch (type_->kind) {
    case ArrowType::Kind::kDictionary:
      return Dictionary().Load(Integer(i), out);
    case ArrowType::Kind::kBool:
      return store(Bool(i));
    case ArrowType::Kind::kDecimal:
      if (type_->dtype == DType::kInt64) return store(WholeDecimal(i));
      return store(Decimal(i));
    case ArrowType::Kind::kBytes:
      return store(Bytes(i));
    default:
      std::memcpy(out, Address(i), type_->width);
  }
}

}  // namespace pipeline::internal
