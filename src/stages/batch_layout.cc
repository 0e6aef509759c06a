#include "src/stages/batch_layout.h"

#include <algorithm>
#include <utility>

#include "src/core/fail.h"
#include "src/core/tensors.h"
#include "src/runtime/op.h"

namespace pipeline::internal {
namespace {

size_t VariableFieldIndex(const Schema& schema, const std::string& name,
                          std::string_view option) {
  const size_t index = FieldIndex(schema, name);
  if (VariableAxes(schema[index]) == 0) {
    FailArgument("The option {} names {}, whose size does not vary.", option,
                 FieldString(schema[index]));
  }
  return index;
}

Tensor PaddingValue(const Scalar& value, const Field& field) {
  try {
    return ScalarToTensor(value, field.dtype);
  } catch (const Error& error) {
    FailArgument("Cannot pad the field {}. {}", Quote(field.name),
                 error.message());
  }
}

int64_t CheckedMultiple(int64_t multiple) {
  if (multiple < 1 || multiple > INT32_MAX) {
    FailArgument("multiple_of is {}, but must be from 1 to {}.", multiple,
                 INT32_MAX);
  }
  return multiple;
}

}  // namespace

std::string BatchLayout::Describe(int64_t size, const BatchOptions& options) {
  if (size < 1)
    FailArgument("A batch's size is {}, but must be at least 1.", size);
  if (!options.valid.empty() && options.drop_remainder) {
    FailArgument(
        "valid fills a short batch and drop_remainder drops it: choose one.");
  }
  std::string text = fmt::format("size={}", size);
  const auto add_each = [&](const char* option, const auto& map,
                            const auto& show) {
    for (const auto& [field, value] : map) {
      text += fmt::format(", {}[{}]={}", option, Quote(field), show(value));
    }
  };
  if (options.pad) text += ", pad=" + ScalarString(*options.pad);
  add_each("pad", options.pad_by_field, ScalarString);
  add_each("shapes", options.shapes, ShapeString);
  if (CheckedMultiple(options.multiple_of) != 1)
    text += fmt::format(", multiple_of={}", options.multiple_of);
  add_each("multiple_of", options.multiple_of_by_field, CheckedMultiple);
  if (options.side == Side::kLeft) text += ", side=left";
  add_each("lengths", options.lengths, Quote);
  add_each("masks", options.masks, Quote);
  if (options.drop_remainder) text += ", drop_remainder";
  if (!options.valid.empty()) text += ", valid=" + Quote(options.valid);
  return text;
}

BatchLayout::BatchLayout(const Schema& input, bool inferred, int64_t size,
                         const BatchOptions& options)
    : inferred_(inferred),
      size_(size),
      drop_remainder_(options.drop_remainder),
      valid_(!options.valid.empty()) {
  for (const Field& field : input) paddings_.push_back(Padding::Default(field));
  ChoosePadding(input, options);
  if (!inferred)
    CheckAmbiguity(input, [&](size_t i) { return VariableAxes(input[i]) > 0; });
  ChooseShapes(input, options);

  Schema fields;

  for (size_t i = 0; i < input.size(); ++i) {
    fields.push_back(
        Stacked(input[i].name, input[i].dtype, paddings_[i].shape));
  }
  for (const auto& [field, name] : options.lengths) {
    lengths_.push_back(VariableFieldIndex(input, field, "lengths"));
    const auto axes =
        static_cast<int64_t>(VariableAxes(input[lengths_.back()]));
    fields.push_back(
        Stacked(name, DType::kInt64, Shape(axes > 1 ? 1 : 0, axes)));
  }
  for (const auto& [field, name] : options.masks) {
    const size_t i =
        masks_.emplace_back(VariableFieldIndex(input, field, "masks"));
    Shape shape;
    for (size_t axis = 0; axis < input[i].shape.size(); ++axis) {
      if (input[i].shape[axis] < 0) shape.push_back(paddings_[i].shape[axis]);
    }
    fields.push_back(Stacked(name, DType::kBool, std::move(shape)));
  }
  if (valid_) fields.push_back(Stacked(options.valid, DType::kBool, {}));
  schema_ = MakeSchema(std::move(fields));
}

void BatchLayout::ChoosePadding(const Schema& input,
                                const BatchOptions& options) {
  for (const auto& [name, value] : options.pad_by_field) {
    const size_t i = FieldIndex(input, name);
    paddings_[i].value = PaddingValue(value, input[i]);
  }
  for (size_t i = 0; i < input.size(); ++i) {
    const Field& field = input[i];
    paddings_[i].side = options.side;
    if (VariableAxes(field) == 0) continue;
    if (options.pad_by_field.contains(field.name)) continue;
    if (!options.pad) {
      if (IsInteger(field.dtype)) unset_.push_back(i);
    } else if (IsString(field.dtype) ==
               std::holds_alternative<std::string>(*options.pad)) {
      paddings_[i].value = PaddingValue(*options.pad, field);
    } else if (!IsString(field.dtype)) {
      FailArgument("Cannot pad the field {} with a string.",
                   FieldString(field));
    }
  }
}

void BatchLayout::CheckAmbiguity(
    const Schema& input, const std::function<bool(size_t)>& varies) const {
  size_t variable_integers = 0;
  for (size_t i = 0; i < input.size(); ++i) {
    if (IsInteger(input[i].dtype) && varies(i)) ++variable_integers;
  }
  std::vector<std::string> unset;
  for (const size_t i : unset_) {
    if (varies(i)) unset.push_back(input[i].name);
  }
  if (variable_integers > 1 && !unset.empty()) {
    FailArgument(
        "Several integer fields vary in size, so each needs its own padding "
        "value. pad has none for {}.",
        Join(unset, Quote));
  }
}

void BatchLayout::ChooseShapes(const Schema& input,
                               const BatchOptions& options) {
  for (Padding& padding : paddings_) {
    padding.multiple_of = options.multiple_of;
  }
  for (const auto& [name, multiple] : options.multiple_of_by_field) {
    paddings_[VariableFieldIndex(input, name, "multiple_of")].multiple_of =
        multiple;
  }
  for (const auto& [name, shape] : options.shapes) {
    const size_t i = FieldIndex(input, name);
    Shape& padded = paddings_[i].shape;
    const auto holds = [](int64_t asked, int64_t own) {
      return asked == -1 || asked >= std::max<int64_t>(own, 0);
    };
    if (!std::equal(shape.begin(), shape.end(), padded.begin(), padded.end(),
                    holds)) {
      FailArgument("The field {} cannot be padded to the shape {}.",
                   FieldString(input[i]), ShapeString(shape));
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] >= 0) padded[axis] = shape[axis];
    }
  }
}

Field BatchLayout::Stacked(const std::string& name, DType dtype,
                           Shape row_shape) const {
  row_shape.insert(row_shape.begin(), drop_remainder_ || valid_ ? size_ : -1);
  return {name, dtype, std::move(row_shape)};
}

void BatchLayout::MarkMisfit(Block& rows, const OpInfo& op) const {
  for (size_t i = 0; i < paddings_.size(); ++i) {
    const Field& field = (*rows.schema)[i];
    if (paddings_[i].shape == field.shape) continue;
    const FieldFill fill(rows, i, rows.good_rows(), paddings_[i]);
    const std::optional<size_t> row = fill.FirstMisfit();
    if (!row) continue;
    const Error error(
        Code::kInvalidArgument,
        fmt::format("The field {} has the shape {}, which is larger than the "
                    "batch's {}. Use a larger shape, or truncate the field.",
                    Quote(field.name), ShapeString(fill.RowShape(*row)),
                    ShapeString(paddings_[i].shape)));
    rows.faults.insert(
        rows.faults.begin(),
        {*row, std::make_exception_ptr(op.Blame(error, rows.addresses[*row]))});
  }
}

Tuple BatchLayout::Fill(const Block& rows, size_t count,
                        BufferPool& pool) const {
  const size_t batch_rows = valid_ ? size_ : count;
  std::vector<FieldFill> fills;
  fills.reserve(paddings_.size());
  Tuple batch;
  batch.reserve(schema_->size());
  for (size_t i = 0; i < paddings_.size(); ++i) {
    batch.push_back(fills.emplace_back(rows, i, count, paddings_[i])
                        .Values(batch_rows, pool));
  }
  if (inferred_ && !unset_.empty())
    CheckAmbiguity(*rows.schema,
                   [&](size_t i) { return fills[i].NeedsPadding(); });
  for (const size_t i : lengths_) batch.push_back(fills[i].Lengths(batch_rows));
  for (const size_t i : masks_)
    batch.push_back(fills[i].Mask(batch_rows, pool));
  if (valid_) {
    Tensor& valid = batch.emplace_back(DType::kBool, Shape{size_});
    std::fill_n(valid.flat<bool>().begin(), count, true);
  }
  return batch;
}

}  // namespace pipeline::internal
