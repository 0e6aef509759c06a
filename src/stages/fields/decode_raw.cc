// Moves no payload: the cells go on pointing at the same bytes.

#include <utility>

#include "src/base/fail.h"
#include "src/data/flat_shape.h"
#include "src/engine/transform.h"

namespace pipeline {
namespace internal {
namespace {

class DecodeRawStep : public Step {
 public:
  static std::string Describe(const OpInfo& /*op*/, const Field& decoded) {
    if (IsString(decoded.dtype)) {
      FailArgument("Raw bytes decode to numbers, not to {}.",
                   DTypeName(decoded.dtype));
    }
    const FlatShape checked(decoded.shape);
    return FieldString(decoded);
  }

  DecodeRawStep(const OpInfo& op, Schema fields, const Field& decoded)
      : Step(op),
        index_(BytesFieldIndex(fields, decoded.name)),
        shape_(decoded.shape) {
    fields[index_] = decoded;
    SetSchema(std::move(fields));
  }

  void Apply(Block& block, const StepContext& /*context*/) const override {
    const Field& field = (*schema())[index_];
    const size_t size = DTypeSize(field.dtype);
    const ColumnView in = block.view(index_);
    ColumnBuilder out(field, in.column());
    ForEachRow(block, [&](size_t row) {
      const std::string_view bytes = in.bytes(row);
      const std::optional<int64_t> length =
          shape_.LengthFor(bytes.size() / size);
      if (!length || bytes.size() % size != 0) {
        FailArgument("The field {} needs {} bytes, but has {}.",
                     FieldString(field), shape_.Needs(size), bytes.size());
      }
      if (field.dtype == DType::kBool &&
          bytes.find_first_not_of(std::string_view("\0\1", 2)) != bytes.npos) {
        FailArgument("The field {} has a byte that is neither 0 nor 1.",
                     FieldString(field));
      }
      if (shape_.variable()) out.SetLength(row, *length);
    });
    block.columns[index_] = out.Finish();
  }

 private:
  size_t index_;
  FlatShape shape_;
};

}  // namespace
}  // namespace internal

Dataset Dataset::DecodeRaw(const std::string& field, DType dtype,
                           const Shape& shape, const Location& at) const {
  return internal::MakeTransform<internal::DecodeRawStep>(
      "DecodeRaw", at, op_, Field{field, dtype, shape});
}

}  // namespace pipeline
