#include "kernels/cast.h"

#include <utility>

#include "src/core/fail.h"
#include "src/core/tensors.h"
#include "src/readers/json_parser.h"
#include "src/runtime/transform.h"

namespace pipeline {
namespace internal {
namespace {

class CastStep : public Step {
 public:
  static std::string Describe(const OpInfo& /*op*/, const std::string& name,
                              DType dtype) {
    return fmt::format("{} to {}", Quote(name), DTypeName(dtype));
  }

  CastStep(const OpInfo& op, Schema fields, const std::string& name,
           DType dtype)
      : Step(op),
        index_(FieldIndex(fields, name)),
        from_(fields[index_]),
        to_(dtype) {
    if (IsString(from_.dtype) != IsString(dtype)) {
      FailArgument("Cannot cast {} to {}: strings and numbers do not convert.",
                   FieldString(from_), DTypeName(dtype));
    }
    fields[index_].dtype = dtype;
    SetSchema(std::move(fields));
  }

  void Apply(Block& block, const StepContext& context) const override {
    BufferPool& pool = context.pool;
    if (to_ == from_.dtype || to_ == DType::kString) return;
    constexpr size_t kLargestChunk = size_t{64} << 10;
    Column& column = block.columns[index_];
    const size_t size = DTypeSize(to_);
    Arena arena(pool, std::min(kLargestChunk,
                               column.bytes / DTypeSize(from_.dtype) * size));
    Shape shape(from_.shape.size());
    ForEachRow(block, [&](size_t row) {
      column.GetShape(from_, row, shape.data());
      const size_t count = ElementCount(shape);
      Cell& cell = column.cells[row];
      if (IsString(to_)) return CheckText(cell, count);
      char* out = arena.Reserve(count * size);
      try {
        CastValues(from_.dtype, cell.data, count, to_, out);
      } catch (const Error& error) {
        FailArgument("Cannot cast the field {}. {}", Quote(from_.name),
                     error.message());
      }
      arena.Commit(count * size);
      cell.data = out;
    });
    if (IsString(to_)) return;
    column.bytes = arena.used();
    column.owner = arena.Finish();
    column.exclusive = block.good_rows() == 1;
  }

 private:
  void CheckText(Cell cell, size_t count) const {
    const std::string_view scalar = cell.bytes();
    const auto* views =
        from_.shape.empty()
            ? &scalar
            : reinterpret_cast<const std::string_view*>(cell.data);
    for (const std::string_view text : std::span(views, count)) {
      if (!IsUtf8Quickly(text)) {
        FailArgument("The field {} is not valid UTF-8.", Quote(from_.name));
      }
      if (to_ == DType::kJson) CheckJson(from_.name, text);
    }
  }

  size_t index_;
  Field from_;
  DType to_;
};

}  // namespace
}  // namespace internal

Dataset Dataset::Cast(const std::string& field, DType dtype,
                      const Location& at) const {
  return internal::MakeTransform<internal::CastStep>("Cast", at, op_, field,
                                                     dtype);
}

}  // namespace pipeline
