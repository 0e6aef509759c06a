#include "src/stages/text/next_token_layout.h"

#include <algorithm>
#include <variant>

#include "src/stages/common/length_axis.h"
#include "src/stages/text/token_array.h"

namespace pipeline::internal {
namespace {

using ShiftKind = NextTokenLayout::Output::Kind;

size_t AxisOfTokens(const Field& field, const Role& role) {
  CheckTokenDType(field);
  const size_t axis = role.length_axis == kAxisMustBeGiven ? 1 : 0;
  if (field.shape.size() != axis + 1 || (axis == 1 && field.shape[1] < 0)) {
    FailArgument(
        "The field {} must be a row of tokens, or a batch of rows of one "
        "length. If their lengths vary, put next_token before the batching.",
        FieldString(field));
  }
  if (field.shape[axis] == 0 || field.shape[axis] == 1)
    FailArgument("The field {} has no next token.", FieldString(field));
  return axis;
}

ShiftKind HowToShift(const Field& field, const Role& role,
                     const NextTokenOptions& options) {
  const bool with_inputs = std::ranges::count(options.with_inputs, field.name);
  const bool with_targets =
      std::ranges::count(options.with_targets, field.name);
  if (with_inputs && with_targets) {
    FailArgument("with_inputs and with_targets both name {}.",
                 Quote(field.name));
  }
  if (with_inputs) return ShiftKind::kWithInputs;
  if (with_targets) return ShiftKind::kWithTargets;
  if (role.kind == FieldRole::kCumulativeLengths)
    return ShiftKind::kCumulativeLengths;
  if (field.shape.empty()) return ShiftKind::kUnchanged;
  if (role.token == TokenRole::kLabels || field.name == "labels")
    return ShiftKind::kTargets;
  if (role.token == TokenRole::kPositions || role.token == TokenRole::kSegments)
    return ShiftKind::kWithInputs;
  if (role.kind != FieldRole::kPacked) return ShiftKind::kUnchanged;
  if (role.token == TokenRole::kPerRecord) return ShiftKind::kWithInputs;
  FailArgument(
      "The packed field {} could describe the inputs, as token types do, or "
      "the targets, as a loss mask does. Name it in with_inputs or in "
      "with_targets.",
      Quote(field.name));
}

Field OneTokenShorter(Field field, const Field& tokens, size_t axis) {
  const auto differs = [&] {
    return field.shape[axis] >= 0 && tokens.shape[axis] >= 0 &&
           field.shape[axis] != tokens.shape[axis];
  };
  if (IsString(field.dtype) || field.shape.size() <= axis || differs()) {
    FailArgument("The field {} does not have a number for each token of {}.",
                 FieldString(field), FieldString(tokens));
  }
  if (field.shape[axis] > 0) --field.shape[axis];
  return field;
}

bool HidesPadding(const Role& role, const Roles& roles) {
  if (role.kind == FieldRole::kPacked) return role.padding_hidden;
  // A callback may have given the packed tokens another name.
  return role.padding_hidden || std::ranges::any_of(roles, [](const auto& its) {
           return its.second.padding_hidden &&
                  its.second.kind == FieldRole::kPacked;
         });
}

}  // namespace

NextTokenLayout::NextTokenLayout(const Schema& input, const Roles& roles,
                                 const std::string& field,
                                 const NextTokenOptions& options)
    : tokens(FieldIndex(input, field)),
      axis(AxisOfTokens(input[tokens], roles.Of(field))),
      across_segments(options.across_segments) {
  for (const std::string& name : options.with_inputs) FieldIndex(input, name);
  for (const std::string& name : options.with_targets) FieldIndex(input, name);
  const auto add = [&](ShiftKind kind, size_t from, const std::string& name) {
    outputs.push_back({kind, from});
    const bool is_cut =
        kind != Output::kUnchanged && kind != Output::kCumulativeLengths;
    fields.push_back(is_cut ? OneTokenShorter(input[from], input[tokens], axis)
                            : input[from]);
    fields.back().name = name;
  };
  std::vector<ShiftKind> kinds(input.size(), Output::kInputs);
  size_t labels = tokens;
  for (size_t i = 0; i < input.size(); ++i) {
    if (i == tokens) continue;
    const Role& role = roles.Of(input[i].name);
    kinds[i] = HowToShift(input[i], role, options);
    if (kinds[i] == Output::kTargets && labels != tokens) {
      FailArgument("Both {} and {} are labels. Keep one of them.",
                   Quote(input[labels].name), Quote(input[i].name));
    }
    if (kinds[i] == Output::kTargets) labels = i;
    if (kinds[i] == Output::kCumulativeLengths) cumulative_lengths = i;
    if (role.token == TokenRole::kPositions) positions = i;
    if (role.token == TokenRole::kSegments) segments = i;
    if (role.kind == FieldRole::kRowMask) valid = i;
  }
  for (size_t i = 0; i < input.size(); ++i) {
    if (i == tokens) {
      add(Output::kInputs, tokens, options.inputs);
      add(Output::kTargets, labels, options.targets);
    } else if (i != labels) {
      add(kinds[i], i, input[i].name);
    }
  }
  for (const auto& index : {std::optional(labels), positions, segments}) {
    if (!index) continue;
    CheckTokenDType(input[*index]);
    if (input[*index].shape.size() != axis + 1) {
      FailArgument("The field {} must have one number for each token.",
                   FieldString(input[*index]));
    }
  }
  if (cumulative_lengths && (input[*cumulative_lengths].shape != Shape{-1} ||
                             input[*cumulative_lengths].dtype != DType::kInt32))
    FailArgument("The cumulative lengths in {} must stay int32[-1].",
                 FieldString(input[*cumulative_lengths]));
  if (valid && input[*valid].dtype != DType::kBool)
    FailArgument("The field {} must stay bool.", FieldString(input[*valid]));

  const Role& role = roles.Of(field);
  const Scalar value = role.padding.value_or(int64_t{0});
  const int64_t* integer = std::get_if<int64_t>(&value);
  if (role.kind == FieldRole::kPacked)
    padding = integer != nullptr ? *integer : 0;
  if (labels != tokens || segments || (positions && !across_segments)) return;
  if ((HidesPadding(role, roles) && padding.value_or(0) >= 0) ||
      (!valid && !roles.NameOf(FieldRole::kRowMask).empty())) {
    FailArgument(
        "It is no longer known which values of {} are padding, so they would "
        "be trained on. Put next_token before any function or batching that "
        "follows pack, or give pack segments.",
        Quote(field));
  }
}

}  // namespace pipeline::internal
