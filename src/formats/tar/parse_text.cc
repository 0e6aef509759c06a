#include "src/formats/tar/parse_text.h"

#include "src/base/fail.h"
#include "src/base/parse.h"
#include "src/base/text.h"
#include "src/engine/transform_op.h"
#include "src/text/number_text.h"

namespace pipeline::internal {
namespace {

template <typename T>
class ParseNumberTransform final : public Transform {
 public:
  static constexpr const char* kType = "ParseNumber";

  using Arguments = std::string;  // The field.

  static std::string Describe(const std::string& name) {
    return FieldString({name, DTypeOf<T>()});
  }

  ParseNumberTransform(const std::string& name, TransformSetup& setup)
      : index_(BytesFieldIndex(setup.fields, name)) {
    setup.fields[index_].dtype = DTypeOf<T>();
  }

  void Apply(Block& block, TransformContext& context) const override {
    constexpr size_t kMaxShown = 40;
    ColumnBuilder column(fields()[index_], block.rows(), &context.pool());
    auto* numbers = reinterpret_cast<T*>(column.AllocateRows());
    context.ForEachRow(block, [&](size_t row) {
      const std::string_view text =
          TrimSpace(WithoutByteOrderMark(block.view(index_).bytes(row)));
      if (!ParseNumber(text, numbers[row])) {
        FailArgument(
            "The field {} holds {}{}, which is not {}.",
            Quote(fields()[index_].name), Quote(text.substr(0, kMaxShown)),
            text.size() > kMaxShown ? "..." : "",
            std::is_integral_v<T> ? "an integer of its type" : "a number");
      }
    });
    block.columns[index_] = column.Finish();
  }

 private:
  size_t index_;
};

template <typename T>
Dataset ParseThrough(const Dataset& input, const std::string& field,
                     DType dtype, const Location& at) {
  const Dataset wide = MakeTransform<ParseNumberTransform<T>>(input, field, at);
  return dtype == DTypeOf<T>() ? wide : wide.Cast(field, dtype, at);
}

}  // namespace

Dataset ParseText(const Dataset& input, const std::string& field, DType dtype,
                  const Location& at) {
  if (IsString(dtype)) return input.Cast(field, dtype, at);
  if (dtype == DType::kUInt64)
    return ParseThrough<uint64_t>(input, field, dtype, at);
  return IsInteger(dtype) || dtype == DType::kBool
             ? ParseThrough<int64_t>(input, field, dtype, at)
             : ParseThrough<double>(input, field, dtype, at);
}

}  // namespace pipeline::internal
