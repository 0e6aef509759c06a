// With a dtype and a shape it is a transform. Otherwise the first array of each
// pass settles them, as a callback's first result does.

#include <utility>

#include "src/base/fail.h"
#include "src/data/tensors.h"
#include "src/engine/transform.h"
#include "src/media/npy.h"
#include "src/stages/common/first_record.h"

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

class DecodeNpyStep : public Step {
 public:
  static std::string Describe(const OpInfo& /*op*/, const Field& decoded,
                              const DecodeNpyOptions& options) {
    std::string text = Quote(decoded.name);
    if (const std::optional<DType> dtype = options.dtype) {
      if (IsString(*dtype) || *dtype == DType::kBFloat16) {
        FailArgument("A .npy array cannot be decoded as {}.",
                     DTypeName(*dtype));
      }
      text += fmt::format(", dtype={}", DTypeName(*dtype));
    }
    if (options.shape) {
      for (const int64_t size : *options.shape) {
        if (size < -1)
          FailArgument("shape has the size {}, but the least is -1.", size);
      }
      text += ", shape=" + ShapeString(*options.shape);
    }
    return text;
  }

  DecodeNpyStep(const OpInfo& op, Schema fields, const Field& decoded,
                DecodeNpyOptions options)
      : Step(op),
        index_(BytesFieldIndex(fields, decoded.name)),
        options_(std::move(options)) {
    fields[index_] = decoded;
    SetSchema(std::move(fields));
  }

  void Apply(Block& block, const StepContext& context) const override {
    const Field& field = (*schema())[index_];
    const ColumnView in = block.view(index_);
    ColumnBuilder out(field, block.rows(), &context.pool);
    ForEachRow(block, [&](size_t row) {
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

}  // namespace
}  // namespace internal

Dataset Dataset::DecodeNpy(const std::string& field,
                           const DecodeNpyOptions& options,
                           const Location& at) const {
  if (!options.dtype || !options.shape) {
    const auto infer = [field, options](const internal::OpInfo& op,
                                        const internal::Schema& fields,
                                        std::optional<std::string_view> first) {
      Field decoded = {field};
      if (first) {
        const internal::NpyArray array = internal::ParseNpyAs(*first, options);
        decoded = {field, array.dtype,
                   options.shape.value_or(Shape(array.shape.size(), -1))};
      }
      return std::make_shared<const internal::DecodeNpyStep>(op, fields,
                                                             decoded, options);
    };
    return internal::MakeDataset<internal::FirstRecordOp>(
        "DecodeNpy", at, op_, field,
        internal::SpecOf<internal::DecodeNpyStep>(Field{field}, options), infer,
        false);
  }
  return internal::MakeTransform<internal::DecodeNpyStep>(
      "DecodeNpy", at, op_, Field{field, *options.dtype, *options.shape},
      options);
}

}  // namespace pipeline
