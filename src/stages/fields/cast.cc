#include "kernels/cast.h"

#include <algorithm>
#include <utility>

#include "src/base/fail.h"
#include "src/base/text.h"
#include "src/collate/deferred_conversion.h"
#include "src/data/tensors.h"
#include "src/engine/transform.h"
#include "src/text/json_parser.h"
#include "src/text/json_syntax.h"

namespace pipeline {
namespace internal {
namespace {

class CastStep : public Step {
 public:
  static std::string Describe(const OpInfo& /*op*/, const std::string& name,
                              DType dtype, bool /*of_bytes*/) {
    return fmt::format("{} to {}", Quote(name), DTypeName(dtype));
  }

  static void UpdateRoles(Roles& roles, const std::string& name,
                          DType /*dtype*/, bool of_bytes) {
    if (of_bytes) roles[name].image.levels = true;
  }

  CastStep(const OpInfo& op, Schema fields, const std::string& name,
           DType dtype, bool /*of_bytes*/)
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
    widens_ = !IsString(to_) && to_ != from_.dtype &&
              DTypeSize(to_) >= DTypeSize(from_.dtype) &&
              NeverOverflows(from_.dtype, to_);
    if (widens_ && DTypeSize(from_.dtype) == 1) table_ = CastTable(EveryByte());
  }

  bool TakesPending() const override { return true; }
  bool IsDeferrable() const override { return widens_; }

  void Apply(Block& block, const StepContext& context) const override {
    BufferPool& pool = context.pool;
    if (to_ == from_.dtype || to_ == DType::kString) return;
    if (TryDefer(block, pool)) return;
    const ColumnView in = block.view(index_);
    if (IsString(to_)) return CheckTexts(block, in, pool);
    ColumnBuilder out((*schema())[index_], block.rows(), &pool);
    Shape shape(from_.shape.size());
    ForEachRow(block, [&](size_t row) {
      in.GetShape(row, shape.data());
      char* room = out.Allocate(row, shape);
      try {
        CastValues(from_.dtype, in.data(row), in.size(row), to_, room);
      } catch (const Error& error) {
        FailArgument("Cannot cast the field {}. {}", Quote(from_.name),
                     error.message());
      }
    });
    block.columns[index_] = out.Finish();
  }

 private:
  Tensor EveryByte() const {
    Tensor table(from_.dtype, {1, 256});
    const int most = from_.dtype == DType::kBool ? 1 : 255;
    for (int byte = 0; byte < 256; ++byte) {
      static_cast<uint8_t*>(table.data())[byte] = std::min(byte, most);
    }
    return table;
  }

  // Nothing if an entry is out of range, though the data may never use it.
  std::optional<Tensor> CastTable(const Tensor& table) const {
    Tensor cast(to_, table.shape());
    try {
      CastValues(from_.dtype, static_cast<const char*>(table.data()),
                 table.size(), to_, static_cast<char*>(cast.data()));
    } catch (const Error&) {
      return std::nullopt;
    }
    return cast;
  }

  // If false, the column has no pending work.
  bool TryDefer(Block& block, BufferPool& pool) const {
    Column& column = block.columns[index_];
    const Conversion* pending = DeferredConversion(column);
    if (pending != nullptr && DTypeSize(pending->from) == 1) {
      Conversion both = *pending;
      both.moments.reset();
      both.table = both.table ? CastTable(*both.table) : table_;
      if (both.table) {
        Defer(column, std::move(both));
        return true;
      }
    }
    block.Materialize(index_, pool);
    if (widens_) Defer(column, {from_.dtype, table_});
    return widens_;
  }

  // A row with lone surrogates gets a mended copy, since others may share it.
  void CheckTexts(Block& block, const ColumnView& in, BufferPool& pool) const {
    std::optional<ColumnBuilder> out;
    ForEachRow(block, [&](size_t row) {
      const std::string_view scalar = in.bytes(row);
      const std::span texts(
          from_.shape.empty()
              ? &scalar
              : reinterpret_cast<const std::string_view*>(in.data(row)),
          in.size(row));
      bool mend = false;
      for (const std::string_view text : texts) {
        if (!IsUtf8(text)) {
          FailArgument("The field {} is not valid UTF-8.", Quote(from_.name));
        }
        if (to_ == DType::kJson) mend |= CheckJson(from_.name, text);
      }
      if (!mend) return;
      std::vector<std::string> mended(texts.begin(), texts.end());
      for (std::string& text : mended) ReplaceLoneSurrogates(text);
      const std::vector<std::string_view> views(mended.begin(), mended.end());
      if (!out) out.emplace(from_, in.column(), &pool);
      out->Copy(row, views.data(), in.shape(row));
    });
    if (out) block.columns[index_] = out->Finish();
  }

  size_t index_;
  Field from_;
  DType to_;
  // Then it waits for the fill, so that the narrow values cross the bus.
  bool widens_ = false;
  std::optional<Tensor> table_;  // If it widens single bytes.
};

}  // namespace
}  // namespace internal

Dataset Dataset::Cast(const std::string& field, DType dtype,
                      const Location& at) const {
  const bool of_bytes =
      std::any_of(fields().begin(), fields().end(), [&](const Field& each) {
        return each.name == field && each.dtype == DType::kUInt8;
      });
  return internal::MakeTransform<internal::CastStep>("Cast", at, op_, field,
                                                     dtype, of_bytes);
}

}  // namespace pipeline
