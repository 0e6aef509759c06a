#include <algorithm>
#include <cstring>
#include <utility>

#include "src/base/fail.h"
#include "src/data/tensors.h"
#include "src/engine/transform_op.h"
#include "src/stages/common/length_axis.h"
#include "src/stages/fields/field_finder.h"

namespace pipeline {
namespace internal {
namespace {

class TruncateTransform final : public Transform {
 public:
  static constexpr const char* kType = "Truncate";

  struct Arguments {
    std::vector<std::string> fields;
    int64_t length;
    TruncateOptions options;

    void Visit(auto& arg) {
      arg("fields", fields, Shown::kValueOnly);
      arg("length", length);
      arg("axis", options.axis);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    if (args.length < 0)
      FailArgument("Cannot truncate to a length of {}.", args.length);
    if (args.fields.empty()) FailArgument("No field is named.");
    op.upgrade.options = {"axis"};
    for (const std::string& name : args.fields)
      op.scalar_sources[name] = std::nullopt;
  }

  TruncateTransform(const Arguments& args, TransformSetup& setup)
      : length_(args.length) {
    const FieldFinder finder(setup.fields);
    for (const std::string& name : args.fields) {
      const size_t index = finder.Index(name);
      Field& field = setup.fields[index];
      if (field.shape.empty() && field.dtype != DType::kString) {
        FailArgument("The field {} has no axis to truncate.",
                     FieldString(field));
      }
      if (finder.ShapesIndex(name)) {
        FailArgument("The field {} is ragged. Truncate it before the batch.",
                     Quote(name));
      }
      const size_t axis = field.shape.empty() ? 0
                                              : LengthAxis(field, setup.roles,
                                                           args.options.axis);
      if (axis > 0) inner_.push_back({index, axis, field});
      if (!field.shape.empty() && field.shape[axis] >= 0) {
        field.shape[axis] = std::min(field.shape[axis], length_);
      } else if (axis == 0) {
        varying_.push_back(index);
      }
    }
  }

  void Apply(Block& block, TransformContext& context) const override {
    for (const size_t index : varying_) {
      ColumnBuilder cut(fields()[index], std::move(block.columns[index]));
      cut.Truncate(length_);
      block.columns[index] = cut.Finish();
    }
    for (const Inner& inner : inner_) CutInner(block, inner, context);
  }

 private:
  // A field that is cut on a later axis than its first, and so is copied.
  struct Inner {
    size_t index;
    size_t axis;
    Field from;
  };

  void CutInner(Block& block, const Inner& inner,
                TransformContext& context) const {
    const ColumnView in(inner.from, block.columns[inner.index]);
    ColumnBuilder out(fields()[inner.index], block.rows(), &context.pool());
    Shape shape(inner.from.shape.size());
    context.ForEachRow(block, [&](size_t row) {
      in.GetShape(row, shape.data());
      const char* data = in.data(row);
      const int64_t size = shape[inner.axis];
      // A copy of strings is of their views, and not of their bytes.
      if (size <= length_ || IsString(inner.from.dtype)) out.Keep(in.column());
      if (size <= length_) return out.SetView(row, data, shape);
      shape[inner.axis] = length_;
      const auto axis = shape.begin() + static_cast<ptrdiff_t>(inner.axis);
      const size_t runs = ElementCount(Shape(shape.begin(), axis));
      const size_t step = ElementCount(Shape(axis + 1, shape.end())) *
                          DTypeSize(inner.from.dtype);
      const size_t kept = step * length_;
      char* copy = out.Reserve(runs * kept);
      for (size_t run = 0; run < runs && kept > 0; ++run)
        std::memcpy(copy + run * kept, data + run * step * size, kept);
      out.Commit(runs * kept);
      out.SetView(row, copy, shape);
    });
    block.columns[inner.index] = out.Finish();
  }

  int64_t length_;
  std::vector<size_t> varying_;
  std::vector<Inner> inner_;
};

const Factory kTruncateFactory("truncate",
                               TransformFromCall<TruncateTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::Truncate(const std::vector<std::string>& fields,
                          int64_t length, const TruncateOptions& options,
                          const Location& at) const {
  return internal::MakeTransform<internal::TruncateTransform>(
      *this, {fields, length, options}, at);
}

}  // namespace pipeline
