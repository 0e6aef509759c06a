// Reads bytes as numbers. Nothing is copied: the rows keep their memory.

#include "src/base/fail.h"
#include "src/data/flat_shape.h"
#include "src/engine/transform_op.h"

namespace pipeline {
namespace internal {
namespace {

class DecodeRawTransform final : public Transform {
 public:
  static constexpr const char* kType = "DecodeRaw";

  struct Arguments {
    Field field;

    void Visit(auto& arg) {
      arg("field", field.name);
      arg("dtype", field.dtype);
      arg("shape", field.shape);
    }
  };

  static std::string Describe(const Arguments& args) {
    return FieldString(args.field);
  }

  static void Declare(const Arguments& args, Declaration& /*op*/) {
    if (IsString(args.field.dtype)) {
      FailArgument("Raw bytes decode to numbers, not to {}.",
                   DTypeName(args.field.dtype));
    }
    const FlatShape checked(args.field.shape);
  }

  DecodeRawTransform(const Arguments& args, TransformSetup& setup)
      : index_(BytesFieldIndex(setup.fields, args.field.name)),
        shape_(args.field.shape) {
    setup.fields[index_] = args.field;
  }

  void Apply(Block& block, TransformContext& context) const override {
    const Field& field = fields()[index_];
    const size_t size = DTypeSize(field.dtype);
    const ColumnView in = block.view(index_);
    ColumnBuilder out(field, in.column());
    context.ForEachRow(block, [&](size_t row) {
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

const Factory kDecodeRawFactory("decode_raw",
                                TransformFromCall<DecodeRawTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::DecodeRaw(const std::string& field, DType dtype,
                           const Shape& shape, const Location& at) const {
  return internal::MakeTransform<internal::DecodeRawTransform>(
      *this, {{field, dtype, shape}}, at);
}

}  // namespace pipeline
