#include "src/base/fail.h"
#include "src/data/tensors.h"
#include "src/engine/transform_op.h"
#include "src/media/npy.h"

namespace pipeline {
namespace internal {
namespace {

NpyArray ParseNpyAs(std::string_view bytes, const DecodeNpyOptions& options) {
  NpyArray array = NpyArray::Parse(bytes);
  if (options.dtype && array.dtype != *options.dtype) {
    FailArgument("The .npy array is {}, but dtype is {}.",
                 DTypeName(array.dtype), DTypeName(*options.dtype));
  }
  if (options.shape && !ShapeFits(array.shape, *options.shape)) {
    FailArgument("The .npy array has the shape {}, but shape is {}.",
                 ShapeString(array.shape), ShapeString(*options.shape));
  }
  return array;
}

class DecodeNpyTransform final : public Transform {
 public:
  static constexpr const char* kType = "DecodeNpy";

  struct Arguments {
    std::string field;
    DecodeNpyOptions options;

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      arg("dtype", options.dtype);
      arg("shape", options.shape);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    const auto& [dtype, shape] = args.options;
    if (dtype && (IsString(*dtype) || *dtype == DType::kBFloat16))
      FailArgument("A .npy array cannot be decoded as {}.", DTypeName(*dtype));
    for (const int64_t size : shape.value_or(Shape())) {
      if (size < -1)
        FailArgument("shape has the size {}, but the least is -1.", size);
    }
    if (!dtype || !shape) op.infers = Declaration::Infers::kFields;
    op.field = args.field;
  }

  DecodeNpyTransform(const Arguments& args, TransformSetup& setup)
      : index_(BytesFieldIndex(setup.fields, args.field)),
        options_(args.options) {
    Field& field = setup.fields[index_];
    if (setup.first_record) {
      const NpyArray first = ParseNpyAs(*setup.first_record, options_);
      field = {field.name, first.dtype, Shape(first.shape.size(), -1)};
    }
    field.dtype = options_.dtype.value_or(field.dtype);
    field.shape = options_.shape.value_or(field.shape);
  }

  void Apply(Block& block, TransformContext& context) const override {
    const Field& field = fields()[index_];
    const ColumnView in = block.view(index_);
    ColumnBuilder out(field, block.rows(), &context.pool());
    context.ForEachRow(block, [&](size_t row) {
      const NpyArray array = ParseNpyAs(in.bytes(row), options_);
      if (array.dtype != field.dtype ||
          array.shape.size() != field.shape.size()) {
        // Not damage: the first array may be the odd one.
        Fail(
            Code::kFailedPrecondition,
            "The .npy array is {}{}, but the first one made the field {}. Give "
            "dtype and shape to say which is right.",
            DTypeName(array.dtype), ShapeString(array.shape),
            FieldString(field));
      }
      if (!array.IsNative())
        return array.ToNative(out.Allocate(row, array.shape));
      out.SetView(row, array.data.data(), array.shape);
      out.Keep(in.column());
    });
    block.columns[index_] = out.Finish();
  }

 private:
  size_t index_;
  DecodeNpyOptions options_;
};

const Factory kDecodeNpyFactory("decode_npy",
                                TransformFromCall<DecodeNpyTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::DecodeNpy(const std::string& field,
                           const DecodeNpyOptions& options,
                           const Location& at) const {
  return internal::MakeTransform<internal::DecodeNpyTransform>(
      *this, {field, options}, at);
}

}  // namespace pipeline
