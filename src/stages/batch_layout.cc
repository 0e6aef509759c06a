#include "src/stages/batch_layout.h"

#include <algorithm>
#include <utility>

#include "src/core/fail.h"
#include "src/core/random.h"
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

BatchLayout::BatchLayout(const Schema& input, int64_t size,
                         const BatchOptions& options)
    : size_(size),
      drop_remainder_(options.drop_remainder),
      valid_(!options.valid.empty()) {
  if (size < 1)
    FailArgument("A batch's size is {}, but must be at least 1.", size);
  if (valid_ && drop_remainder_) {
    FailArgument(
        "valid fills a short batch and drop_remainder drops it: choose one.");
  }
  for (const Field& field : input) paddings_.push_back(Padding::Default(field));
  ChoosePadding(input, options);
  ChooseShapes(input, options);

  for (size_t i = 0; i < input.size(); ++i) {
    AddField(input[i].name, input[i].dtype, paddings_[i].shape);
  }
  for (const auto& [field, name] : options.lengths) {
    lengths_.push_back(VariableFieldIndex(input, field, "lengths"));
    const auto axes =
        static_cast<int64_t>(VariableAxes(input[lengths_.back()]));
    AddField(name, DType::kInt64, Shape(axes > 1 ? 1 : 0, axes));
  }
  for (const auto& [field, name] : options.masks) {
    const size_t i =
        masks_.emplace_back(VariableFieldIndex(input, field, "masks"));
    Shape shape;
    for (size_t axis = 0; axis < input[i].shape.size(); ++axis) {
      if (input[i].shape[axis] < 0) shape.push_back(paddings_[i].shape[axis]);
    }
    AddField(name, DType::kBool, std::move(shape));
  }
  if (valid_) AddField(options.valid, DType::kBool, {});
}

void BatchLayout::ChoosePadding(const Schema& input,
                                const BatchOptions& options) {
  for (const auto& [name, value] : options.pad_by_field) {
    const size_t i = FieldIndex(input, name);
    paddings_[i].value = PaddingValue(value, input[i]);
  }
  size_t variable_integers = 0;
  std::vector<std::string> unset;
  for (size_t i = 0; i < input.size(); ++i) {
    const Field& field = input[i];
    paddings_[i].side = options.side;
    if (VariableAxes(field) == 0) continue;
    if (IsInteger(field.dtype)) ++variable_integers;
    if (options.pad_by_field.contains(field.name)) continue;
    if (!options.pad) {
      if (IsInteger(field.dtype)) unset.push_back(field.name);
    } else if (IsString(field.dtype) ==
               std::holds_alternative<std::string>(*options.pad)) {
      paddings_[i].value = PaddingValue(*options.pad, field);
    } else if (!IsString(field.dtype)) {
      FailArgument("Cannot pad the field {} with a string.",
                   FieldString(field));
    }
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
    padding.multiple_of = CheckedMultiple(options.multiple_of);
  }
  for (const auto& [name, multiple] : options.multiple_of_by_field) {
    paddings_[VariableFieldIndex(input, name, "multiple_of")].multiple_of =
        CheckedMultiple(multiple);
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

void BatchLayout::AddField(const std::string& name, DType dtype,
                           Shape row_shape) {
  row_shape.insert(row_shape.begin(), drop_remainder_ || valid_ ? size_ : -1);
  fields_.push_back({name, dtype, std::move(row_shape)});
}

std::string BatchLayout::Describe() const {
  uint64_t hash = 0;
  for (const Padding& padding : paddings_) {
    const Tensor& value = padding.value;
    hash =
        HashBytes(IsString(value.dtype())
                      ? value.scalar<std::string_view>()
                      : std::string_view(static_cast<const char*>(value.data()),
                                         value.byte_size()),
                  hash);
    hash = Hash({hash, static_cast<uint64_t>(padding.multiple_of),
                 static_cast<uint64_t>(padding.side)});
  }
  return fmt::format("size={}{}, padding={:08x}, {}", size_,
                     drop_remainder_ ? ", drop_remainder" : "", hash >> 32,
                     Join(fields_, FieldString));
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
  batch.reserve(fields_.size());
  for (size_t i = 0; i < paddings_.size(); ++i) {
    batch.push_back(fills.emplace_back(rows, i, count, paddings_[i])
                        .Values(batch_rows, pool));
  }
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
