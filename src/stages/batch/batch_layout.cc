// What the options mean for given fields. batch_fill.cc makes the batches.

#include "src/stages/batch/batch_layout.h"

#include <algorithm>
#include <set>
#include <utility>

#include "src/base/fail.h"
#include "src/data/tensors.h"
#include "src/engine/op.h"
#include "src/stages/batch/padding_rules.h"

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

// False if the field cannot hold the value.
bool TrySetPadding(const Scalar& value, const Field& field, Tensor& padding) {
  try {
    padding = ScalarToTensor(value, field.dtype);
    return true;
  } catch (const Error&) {
    return false;
  }
}

int64_t CheckedMultiple(int64_t multiple) {
  if (multiple < 1 || multiple > INT32_MAX) {
    FailArgument("multiple_of is {}, but must be from 1 to {}.", multiple,
                 INT32_MAX);
  }
  return multiple;
}

void CheckDistinct(const std::vector<std::string>& names,
                   std::string_view option) {
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) {
      FailArgument("The option {} names {} twice.", option, Quote(name));
    }
  }
}

}  // namespace

std::string BatchLayout::DescribeFields(
    const std::vector<std::string>& fields) {
  if (fields.empty()) FailArgument("fields must name at least one field.");
  CheckDistinct(fields, "fields");
  return fmt::format("fields=[{}]", Join(fields, Quote));
}

std::string BatchLayout::Describe(const BatchOptions& options) {
  if (!options.valid.empty() && options.drop_remainder) {
    FailArgument(
        "valid fills a short batch and drop_remainder drops it: choose one.");
  }
  CheckPositive("max_batch_bytes", options.max_batch_bytes);
  std::string text;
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
  CheckDistinct(options.ragged, "ragged");
  if (!options.ragged.empty()) {
    text += fmt::format(", ragged=[{}]", Join(options.ragged, Quote));
  }
  return text;
}

PerSchema<BatchLayout> BatchLayout::For(const Op& input, Spec spec) {
  return {input.schema(),
          [&input, spec = std::move(spec)](const Schema& fields) {
            return std::make_shared<const BatchLayout>(fields, !input.schema(),
                                                       input.roles(), spec);
          }};
}

void BatchLayout::UpdateRoles(const Op& input, const BatchOptions& options,
                              Roles& roles) {
  for (const Field& field : *(input.schema() ? input.schema() : NoFields()))
    roles[field.name].length_axis = kAxisMustBeGiven;
  for (auto& [name, role] : roles) {
    role.length_axis = kAxisMustBeGiven;
    if (role.kind == FieldRole::kRowMask) role.kind = FieldRole::kValues;
  }
  for (const auto& [name, value] : options.pad_by_field)
    roles[name].padding = value;
  for (const auto& item : options.shapes)
    roles[item.first].padding_hidden = true;
  if (!options.valid.empty()) roles[options.valid] = {FieldRole::kRowMask};
}

BatchLayout::BatchLayout(const Schema& input, bool inferred, const Roles& roles,
                         const Spec& spec)
    : inferred_(inferred),
      has_shapes_(!spec.options.shapes.empty()),
      valid_(!spec.options.valid.empty()),
      max_batch_bytes_(spec.options.max_batch_bytes) {
  for (const std::string& name : spec.length_fields) {
    if (IsScalarNumber(input[FieldIndex(input, name)])) continue;  // ScalarKey.
    if (const Field& field = input[FieldIndex(input, name)];
        IsScalarString(field)) {
      FailArgument(
          "The field {} is neither an array nor a number, so its size does not "
          "vary. "
          "If it was inferred so from a value that is no number, give the "
          "source a Feature for it.",
          FieldString(field));
    }
    const size_t i = VariableFieldIndex(input, name, "fields");
    const size_t axis = LengthAxis(input[i], roles, spec.axis);
    if (input[i].shape[axis] >= 0) {
      FailArgument("The field {} does not vary on axis {}.",
                   FieldString(input[i]), axis);
    }
    measures_.push_back({i, axis});
  }
  for (const Field& field : input) paddings_.push_back(Padding::Default(field));
  ChooseForms(input, roles, spec.options);
  ChoosePadding(input, roles, spec.options);
  if (!inferred) {
    CheckAmbiguity(input, [&](size_t i) { return VariableAxes(input[i]) > 0; });
  }
  ChooseShapes(input, spec.options);
  ChooseSchema(input, spec);
}

void BatchLayout::ChooseForms(const Schema& input, const Roles& roles,
                              const BatchOptions& options) {
  for (const Field& field : input) {
    const bool joined =
        roles.Of(field.name).kind == FieldRole::kCumulativeLengths;
    if (joined && field != Field{field.name, DType::kInt32, {-1}}) {
      FailArgument(
          "A batch joins the cumulative lengths in {}, which must stay "
          "int32[-1] until then.",
          FieldString(field));
    }
    forms_.push_back(joined ? Form::kCumulative : Form::kPadded);
  }
  for (const std::string& name : options.ragged) {
    const size_t i = FieldIndex(input, name);
    if (input[i].shape.empty()) {
      FailArgument("The option ragged names {}, which is not an array.",
                   FieldString(input[i]));
    }
    forms_[ragged_.emplace_back(i)] = Form::kRagged;
  }
}

size_t BatchLayout::PaddedFieldIndex(const Schema& input,
                                     const std::string& name,
                                     std::string_view option) const {
  const size_t i = FieldIndex(input, name);
  if (forms_[i] != Form::kPadded) {
    FailArgument(
        "The option {} names {}, which is not padded, since it {}.", option,
        Quote(name),
        forms_[i] == Form::kRagged ? "is ragged" : "holds cumulative lengths");
  }
  return i;
}

void BatchLayout::ChoosePadding(const Schema& input, const Roles& roles,
                                const BatchOptions& options) {
  for (const auto& [name, value] : options.pad_by_field) {
    const size_t i = PaddedFieldIndex(input, name, "pad");
    paddings_[i].value = PaddingValue(value, input[i]);
  }
  size_t varying = 0;
  for (size_t i = 0; i < input.size(); ++i) {
    if (forms_[i] == Form::kPadded && VariableAxes(input[i]) > 0) ++varying;
  }
  const bool negative = options.pad && IsNegative(*options.pad);
  const bool has_labels = std::any_of(input.begin(), input.end(), IsLabels);
  for (size_t i = 0; i < input.size(); ++i) {
    const Field& field = input[i];
    Tensor& value = paddings_[i].value;
    paddings_[i].side = options.side;
    if (forms_[i] != Form::kPadded || options.pad_by_field.contains(field.name))
      continue;
    const bool varies = VariableAxes(field) > 0;
    const Role& role = roles.Of(field.name);
    if (role.padding &&
        (!options.pad || !varies || IsLabels(field) || role.is_predicted()) &&
        TrySetPadding(*role.padding, field, value))
      continue;
    if (!varies) {
      // This field is padded only in the rows that `valid` adds. A negative
      // value is meant for labels.
      if (IsLabels(field) && !field.shape.empty() && !options.valid.empty() &&
          options.pad && !negative)
        FailLabelsPadding(field);
      const bool meant =
          has_labels ? IsLabels(field) == negative && (negative || varying == 0)
                     : varying == 0;
      if (options.pad && meant) TrySetPadding(*options.pad, field, value);
      continue;
    }
    const bool marked = options.masks.contains(field.name) ||
                        options.lengths.contains(field.name);
    if (IsLabels(field) && !marked && !negative &&
        (!options.pad || varying > 1))
      labels_.push_back(i);
    if (role.image.is_mask && IsInteger(field.dtype) && !marked && !options.pad)
      class_ids_.push_back(i);
    // The model takes no mask, so a fixed shape is for it to hear all of.
    if (role.needs_silence && (!options.pad || varying > 1) &&
        (!marked || options.shapes.contains(field.name)))
      features_.push_back(i);
    if (!options.pad) {
      if (IsInteger(field.dtype)) unset_.push_back(i);
    } else if (IsString(field.dtype) ==
               std::holds_alternative<std::string>(*options.pad)) {
      value = PaddingValue(*options.pad, field);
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
    if (forms_[i] != Form::kPadded) continue;
    if (IsInteger(input[i].dtype) && varies(i)) ++variable_integers;
  }
  std::vector<std::string> unset;
  for (const size_t i : unset_) {
    if (varies(i)) unset.push_back(input[i].name);
  }
  if (variable_integers > 1 && !unset.empty()) FailSharedDefault(unset);
  for (const size_t i : labels_) {
    if (varies(i)) FailLabelsPadding(input[i]);
  }
  for (const size_t i : class_ids_) {
    if (varies(i)) FailMaskPadding(input[i]);
  }
  for (const size_t i : features_) {
    if (varies(i)) FailFeaturesPadding(input[i]);
  }
}

void BatchLayout::ChooseShapes(const Schema& input,
                               const BatchOptions& options) {
  for (size_t i = 0; i < input.size(); ++i) {
    if (forms_[i] == Form::kPadded)
      paddings_[i].multiple_of = options.multiple_of;
  }
  for (const auto& [name, multiple] : options.multiple_of_by_field) {
    VariableFieldIndex(input, name, "multiple_of");
    paddings_[PaddedFieldIndex(input, name, "multiple_of")].multiple_of =
        multiple;
  }
  for (const auto& [name, shape] : options.shapes) {
    const size_t i = PaddedFieldIndex(input, name, "shapes");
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

void BatchLayout::ChooseSchema(const Schema& input, const Spec& spec) {
  const BatchOptions& options = spec.options;
  Schema fields;
  const auto stack = [&](const std::string& name, DType dtype, Shape shape) {
    shape.insert(shape.begin(),
                 options.drop_remainder || valid_ ? spec.size : -1);
    fields.push_back({name, dtype, std::move(shape)});
  };
  for (size_t i = 0; i < input.size(); ++i) {
    if (forms_[i] == Form::kPadded) {
      stack(input[i].name, input[i].dtype, paddings_[i].shape);
    } else {
      fields.push_back({input[i].name, input[i].dtype, {-1}});
    }
  }
  for (const size_t i : ragged_) {
    stack(input[i].name + std::string(kShapesSuffix), DType::kInt64,
          {std::ssize(input[i].shape)});
  }
  for (const auto& [field, name] : options.lengths) {
    lengths_.push_back(VariableFieldIndex(input, field, "lengths"));
    const auto axes =
        static_cast<int64_t>(VariableAxes(input[lengths_.back()]));
    stack(name, DType::kInt64, Shape(axes > 1 ? 1 : 0, axes));
  }
  for (const auto& [field, name] : options.masks) {
    VariableFieldIndex(input, field, "masks");
    const size_t i =
        masks_.emplace_back(PaddedFieldIndex(input, field, "masks"));
    Shape shape;
    for (size_t axis = 0; axis < input[i].shape.size(); ++axis) {
      if (input[i].shape[axis] < 0) shape.push_back(paddings_[i].shape[axis]);
    }
    stack(name, DType::kBool, std::move(shape));
  }
  if (valid_) stack(options.valid, DType::kBool, {});
  schema_ = MakeSchema(std::move(fields));
}

template <>
constexpr auto kChoices<Side> = std::array{"right", "left"};

BatchOptions ReadBatchOptions(CallReader& call) {
  BatchOptions options;
  call.Read("pad", options.pad);
  call.Read("pad_by_field", options.pad_by_field);
  call.Read("shapes", options.shapes);
  call.Read("multiple_of", options.multiple_of);
  call.Read("multiple_of_by_field", options.multiple_of_by_field);
  call.Read("side", options.side);
  call.Read("lengths", options.lengths);
  call.Read("masks", options.masks);
  call.Read("drop_remainder", options.drop_remainder);
  call.Read("valid", options.valid);
  call.Read("ragged", options.ragged);
  call.Read("max_batch_bytes", options.max_batch_bytes);
  return options;
}

}  // namespace pipeline::internal
