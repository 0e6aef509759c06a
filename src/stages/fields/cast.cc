#include "kernels/cast.h"

#include <algorithm>
#include <utility>

#include "src/base/fail.h"
#include "src/base/text.h"
#include "src/collate/deferred_conversion.h"
#include "src/data/tensors.h"
#include "src/engine/transform_op.h"
#include "src/text/json_parser.h"
#include "src/text/json_syntax.h"

namespace pipeline {
namespace internal {
namespace {

class CastTransform final : public Transform {
 public:
  static constexpr const char* kType = "Cast";

  struct Arguments {
    std::string field;
    DType dtype;

    void Visit(auto& arg) {
      arg("field", field);
      arg("dtype", dtype);
    }
  };

  static std::string Describe(const Arguments& args) {
    return fmt::format("{} to {}", Quote(args.field), DTypeName(args.dtype));
  }

  static void Declare(const Arguments& args, Declaration& op) {
    const SchemaPtr& input = op.input.schema();
    op.scalar_sources[args.field] = std::nullopt;
    if (input &&
        (*input)[FieldIndex(*input, args.field)].dtype == DType::kUInt8)
      op.roles[args.field].image.levels = true;
  }

  CastTransform(const Arguments& args, TransformSetup& setup)
      : index_(FieldIndex(setup.fields, args.field)),
        from_(setup.fields[index_]),
        to_(args.dtype) {
    if (IsString(from_.dtype) != IsString(to_)) {
      FailArgument("Cannot cast {} to {}: strings and numbers do not convert.",
                   FieldString(from_), DTypeName(to_));
    }
    setup.fields[index_].dtype = to_;
    widens_ = !IsString(to_) && to_ != from_.dtype &&
              DTypeSize(to_) >= DTypeSize(from_.dtype) &&
              NeverOverflows(from_.dtype, to_);
    if (widens_ && DTypeSize(from_.dtype) == 1) table_ = CastTable(EveryByte());
  }

  bool AcceptsDeferred() const override { return true; }
  bool IsDeferrable() const override { return widens_; }

  void Apply(Block& block, TransformContext& context) const override {
    BufferPool& pool = context.pool();
    if (to_ == from_.dtype || to_ == DType::kString) return;
    if (TryDefer(block, pool)) return;
    const ColumnView in = block.view(index_);
    if (IsString(to_)) return CheckTexts(block, in, context);
    ColumnBuilder out(fields()[index_], block.rows(), &pool);
    Shape shape(from_.shape.size());
    context.ForEachRow(block, [&](size_t row) {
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
      if (both.erased_values)
        both.erased_values = CastTable(*both.erased_values);
      if (both.table && (both.erased_values || both.erasures.empty())) {
        Defer(column, std::move(both));
        return true;
      }
    }
    block.Materialize(index_, pool);
    if (widens_) Defer(column, {from_.dtype, table_});
    return widens_;
  }

  // A row with lone surrogates gets a mended copy, since others may share it.
  void CheckTexts(Block& block, const ColumnView& in,
                  TransformContext& context) const {
    std::optional<ColumnBuilder> out;
    context.ForEachRow(block, [&](size_t row) {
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
      if (!out) out.emplace(from_, in.column(), &context.pool());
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

const Factory kCastFactory("cast", TransformFromCall<CastTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::Cast(const std::string& field, DType dtype,
                      const Location& at) const {
  return internal::MakeTransform<internal::CastTransform>(*this, {field, dtype},
                                                          at);
}

}  // namespace pipeline
