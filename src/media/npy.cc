#include "src/media/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "src/base/fail.h"
#include "src/media/bytes.h"

namespace pipeline::internal {
namespace {

// The Python dict that describes the array.
class NpyHeader {
 public:
  explicit NpyHeader(std::string_view text) : text_(text), rest_(text) {}

  void ReadInto(NpyArray& array) {
    unsigned seen = 0;
    Expect("{");
    while (!Accept("}")) {
      const std::string_view key = String();
      Expect(":");
      if (key == "descr") {
        ReadType(array);
        seen |= 1;
      } else if (key == "fortran_order") {
        array.fortran_order = Accept("True");
        if (!array.fortran_order) Expect("False");
        seen |= 2;
      } else if (key == "shape") {
        array.shape = Sizes();
        seen |= 4;
      } else {
        FailHeader();
      }
      Accept(",");
    }
    if (seen != 7) FailHeader();
  }

 private:
  void ReadType(NpyArray& array) {
    constexpr std::array<std::pair<std::string_view, DType>, 12> kTypes = {{
        {"b1", DType::kBool},
        {"i1", DType::kInt8},
        {"i2", DType::kInt16},
        {"i4", DType::kInt32},
        {"i8", DType::kInt64},
        {"u1", DType::kUInt8},
        {"u2", DType::kUInt16},
        {"u4", DType::kUInt32},
        {"u8", DType::kUInt64},
        {"f2", DType::kFloat16},
        {"f4", DType::kFloat32},
        {"f8", DType::kFloat64},
    }};
    if (Accept("[")) {
      FailArgument(
          "The .npy array has a structured dtype, and a tensor's elements have "
          "only one type. Save each of its columns as an array of its own.");
    }
    const std::string_view descr = String();
    array.big_endian = descr.starts_with('>');
    const std::string_view code =
        BytesAt(descr, descr.find_first_not_of("<>|="));
    for (const auto& [name, dtype] : kTypes) {
      if (name != code) continue;
      array.dtype = dtype;
      return;
    }
    FailArgument(
        "The .npy array has the dtype {}{}, but only bools, integers and "
        "floats "
        "of up to 64 bits are decoded.",
        Quote(descr), code.starts_with('O') ? ", of pickled objects" : "");
  }

  Shape Sizes() {
    constexpr size_t kMaxNpyAxes = 64;
    Shape shape;
    Expect("(");
    while (!Accept(")")) {
      int64_t size = -1;
      const char* end =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), size).ptr;
      if (size < 0 || shape.size() == kMaxNpyAxes) FailHeader();
      shape.push_back(size);
      rest_.remove_prefix(end - rest_.data());
      Accept("L");  // From Python 2.
      Accept(",");
    }
    return shape;
  }

  std::string_view String() {
    const std::string_view quote = Accept("\"") ? "\"" : "'";
    if (quote == "'") Expect(quote);
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    Expect(quote);
    return text;
  }

  bool Accept(std::string_view token) {
    rest_ = BytesAt(rest_, rest_.find_first_not_of(" \t\r\n"));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(std::string_view token) {
    if (!Accept(token)) FailHeader();
  }

  [[noreturn]] void FailHeader() const {
    Fail(Code::kDataLoss, "The .npy array's header is damaged: {}.",
         Quote(text_.substr(0, 80)));
  }

  std::string_view text_;
  std::string_view rest_;
};

}  // namespace

void NpyArray::CheckSize(size_t data_bytes) const {
  // Zeros are left out of the product, so that the other sizes are bounded too.
  int64_t needed = static_cast<int64_t>(DTypeSize(dtype));
  bool empty = false;
  bool overflow = false;
  for (const int64_t size : shape) {
    empty |= size == 0;
    overflow |=
        __builtin_mul_overflow(needed, std::max<int64_t>(size, 1), &needed);
  }
  if (empty) needed = 0;
  if (!overflow && std::cmp_equal(needed, data_bytes)) return;
  Fail(Code::kDataLoss,
       "The .npy array of {}{} {}: {} bytes follow its header.",
       DTypeName(dtype), ShapeString(shape),
       overflow || std::cmp_greater(needed, data_bytes)
           ? "is cut short"
           : "is not all of the data",
       data_bytes);
}

NpyArray NpyArray::ParseHeader(std::string_view bytes) {
  if (!bytes.starts_with("\x93NUMPY")) FailUnknownFormat(bytes, "a .npy array");
  const uint64_t version = NumberAt(bytes, 6, 1);
  if (version > 3)
    FailArgument("The .npy array has the unknown version {}.", version);
  const size_t start = version == 1 ? 10 : 12;
  const uint64_t length = NumberAt(bytes, 8, start - 8);
  if (start + length > bytes.size()) {
    Fail(Code::kDataLoss, "The .npy array is cut short within its header.");
  }
  NpyArray array;
  NpyHeader(bytes.substr(start, length)).ReadInto(array);
  array.data = bytes.substr(start + length);
  return array;
}

NpyArray NpyArray::Parse(std::string_view bytes) {
  NpyArray array = ParseHeader(bytes);
  array.CheckSize(array.data.size());
  if (array.dtype == DType::kBool &&
      array.data.find_first_not_of(std::string_view("\0\1", 2)) != bytes.npos) {
    Fail(Code::kDataLoss, "The .npy array has a bool that is neither 0 nor 1.");
  }
  return array;
}

void NpyArray::ToNative(char* out) const {
  const size_t size = DTypeSize(dtype);
  const size_t rank = shape.size();
  Shape strides(rank);
  auto stride = static_cast<int64_t>(size);
  for (size_t i = 0; i < rank; ++i) {
    const size_t axis = fortran_order ? i : rank - 1 - i;
    strides[axis] = stride;
    stride *= shape[axis];
  }
  Shape index(rank);
  int64_t at = 0;
  for (const char* end = out + data.size(); out < end;) {
    const char* in = data.data() + at;
    out = big_endian ? std::reverse_copy(in, in + size, out)
                     : std::copy_n(in, size, out);
    for (size_t axis = rank; axis-- > 0;) {
      at += strides[axis];
      if (++index[axis] < shape[axis]) break;
      at -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
}

}  // namespace pipeline::internal
