// Arrow's types, and the values in its arrays. A producer's offsets are
// trusted.

#ifndef PIPELINE_FORMATS_ARROW_ARROW_VALUES_H_
#define PIPELINE_FORMATS_ARROW_ARROW_VALUES_H_

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/dtype.h"
#include "src/base/bytes.h"
#include "src/formats/arrow/arrow_abi.h"

namespace pipeline::internal {

struct ArrowType {
  enum class Kind : uint8_t {
    kNull,
    kBool,
    kNumber,  // Dates, times and durations too, as the integers they are.
    kDecimal,
    kBytes,
    kList,  // A map too, whose items are structs.
    kStruct,
    kDictionary,  // Its one child is the type of its values.
    kUnknown,
  };
  // How bytes and lists say where each begins.
  enum class Bounds : uint8_t { kOffsets32, kOffsets64, kFixed, kViews };

  explicit ArrowType(const ArrowSchema& schema);

  bool nested() const { return kind == Kind::kList || kind == Kind::kStruct; }
  // Itself, or a dictionary's values.
  const ArrowType& decoded() const {
    return kind == Kind::kDictionary ? children[0].decoded() : *this;
  }

  std::string name;
  std::string format;
  Kind kind = Kind::kUnknown;
  DType dtype = DType::kJson;  // Of its values, or of a dictionary's indices.
  Bounds bounds = Bounds::kOffsets32;
  int64_t width = 0;   // Of fixed bounds, or a decimal's or number's bytes.
  double divisor = 1;  // A decimal's.
  std::vector<ArrowType> children;
  // A struct's members: by name, the index of the first that has it.
  std::map<std::string, size_t, std::less<>> members;
};

bool HasArrowMetadata(const ArrowSchema& schema, std::string_view key);

// An array with its type. Indices count from the array's own offset.
class ArrowValues {
 public:
  ArrowValues() = default;
  ArrowValues(const ArrowType& type, const ArrowArray& array)
      : type_(&type), array_(&array) {}

  const ArrowType& type() const { return *type_; }
  const ArrowArray& array() const { return *array_; }
  ArrowValues Child(size_t child) const {
    return {type_->children[child], *array_->children[child]};
  }
  ArrowValues Dictionary() const {
    return {type_->children[0], *array_->dictionary};
  }

  bool MayHaveNulls() const;
  bool IsNull(int64_t i) const;

  // Where item `i` begins: in a list's or struct's children, or in the bytes.
  int64_t Begin(int64_t i) const {
    if (type_->bounds == ArrowType::Bounds::kFixed) {
      return (i + array_->offset) * type_->width;
    }
    return type_->bounds == ArrowType::Bounds::kOffsets32 ? At<int32_t>(i)
                                                          : At<int64_t>(i);
  }

  // Of numbers only: they lie one after another.
  const char* Address(int64_t i) const {
    return Buffer(1) + (i + array_->offset) * type_->width;
  }
  template <typename T>
  T At(int64_t i) const {
    return LoadUnaligned<T>(Buffer(1) + (i + array_->offset) * sizeof(T));
  }
  // Of any integer type; the largest unsigned ones wrap.
  int64_t Integer(int64_t i) const;
  bool Bool(int64_t i) const { return Bit(1, i); }
  double Decimal(int64_t i) const;
  // A decimal without a fraction, unless it Overflows() an int64.
  int64_t WholeDecimal(int64_t i) const;
  bool Overflows(int64_t i) const;
  std::string_view Bytes(int64_t i) const;

  // Writes what is neither null nor nested as an element of a tensor.
  void Load(int64_t i, char* out) const;

 private:
  const char* Buffer(int64_t index) const {
    return static_cast<const char*>(array_->buffers[index]);
  }
  bool Bit(int64_t buffer, int64_t i) const {
    i += array_->offset;
    return (Buffer(buffer)[i >> 3] >> (i & 7) & 1) != 0;
  }

  const ArrowType* type_ = nullptr;
  const ArrowArray* array_ = nullptr;
};

// Appends item `i` as JSON. Of the structs on `route`, which has a child's
// index for each level, only that member is written. There must be no binary
// values.
void AppendArrowJson(const ArrowValues& values, int64_t i,
                     std::span<const size_t> route, std::string& out);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_ARROW_ARROW_VALUES_H_
