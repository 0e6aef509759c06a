// Turns one feature of many Examples into a column.

#ifndef PIPELINE_FORMATS_EXAMPLE_FEATURE_COLUMN_H_
#define PIPELINE_FORMATS_EXAMPLE_FEATURE_COLUMN_H_

#include <cstddef>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/varint.h"
#include "pipeline/dataset.h"
#include "src/data/column_builder.h"
#include "src/data/flat_shape.h"
#include "src/formats/example/example_wire.h"

namespace pipeline::internal {

// A Feature that has been checked.
struct FeatureSpec {
  FeatureSpec(const std::string& name, const Feature& feature);

  Field field;
  FlatShape shape;
  FeatureKind kind;
  std::optional<Tensor> default_value;  // In the field's type and shape.
};

// The methods throw InvalidArgument if a feature does not fit its spec.
class FeatureColumn {
 public:
  // `field` is the spec's, with an axis of steps if it is a sequence. The
  // column may keep `records` alive, and point into them.
  FeatureColumn(const FeatureSpec& spec, const Field& field,
                const Column& records, BufferPool& pool);

  // A short cut for a feature of one number. False if it needs Set().
  bool TrySetNumber(size_t row, const MapEntry& entry) {
    if (entry.kind != number_kind_ || numbers_ == nullptr) return false;
    char* out = numbers_ + row * element_size_;
    if (number_kind_ == FeatureKind::kFloat) {
      if (entry.run.size() != sizeof(float)) return false;
      std::memcpy(out, entry.run.data(), sizeof(float));
    } else if (!UnpackLoneVarint(entry.run, reinterpret_cast<int64_t*>(out))) {
      return false;
    }
    return true;
  }
  // `view` has no kind if the feature is missing. `record_bytes` is the size of
  // the record that it points into.
  void Set(size_t row, const FeatureView& view, size_t record_bytes);
  // Stacks a sequence's steps, padded with zeros to the largest. If they vary,
  // `lengths` gets each one's variable size.
  void SetSequence(size_t row, std::string_view entry, FeatureView& view,
                   FeatureColumn* lengths);

  Column Finish() { return column_.Finish(); }

 private:
  Cell Decode(const FeatureView& view, size_t record_bytes);
  Cell Missing();
  // Checks the number of values, and sets `shape_` by it.
  Cell Measure(const void* values, size_t count);
  void Adopt(std::span<std::string_view> strings, size_t record_bytes);
  // Whether a part of a record is large enough to keep all of it alive for.
  bool Borrow(size_t bytes, size_t record_bytes);

  const FeatureSpec* spec_;
  size_t element_size_;
  FeatureKind number_kind_;
  char* numbers_ = nullptr;  // A slot per row, if it holds single numbers.
  bool scalar_;
  bool keeps_default_ = false;
  const Column* records_;
  ColumnBuilder column_;
  Shape shape_;                            // Of the latest values.
  std::vector<std::string_view> strings_;  // Likewise.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_EXAMPLE_FEATURE_COLUMN_H_
