// When a padding value must be given: what batching and packing share.

#ifndef PIPELINE_STAGES_BATCH_PADDING_RULES_H_
#define PIPELINE_STAGES_BATCH_PADDING_RULES_H_

#include <string>
#include <variant>
#include <vector>

#include "src/base/fail.h"
#include "src/engine/op.h"

namespace pipeline::internal {

// Whether it has a name by which trainers take what is to be predicted. Padding
// that is a token or a class would count in their loss.
inline bool IsLabels(const Field& field) {
  return IsInteger(field.dtype) &&
         (field.name == "labels" || field.name == "label" ||
          field.name == "label_ids");
}

// Such a value is no token and no class.
inline bool IsNegative(const Scalar& value) {
  const auto* integer = std::get_if<int64_t>(&value);
  const auto* real = std::get_if<double>(&value);
  return (integer != nullptr && *integer < 0) || (real != nullptr && *real < 0);
}

[[noreturn]] inline void FailSharedDefault(
    const std::vector<std::string>& unset) {
  FailArgument(
      "Several integer fields vary in size, so each needs its own padding "
      "value. pad has none for {}.",
      Join(unset, Quote));
}

[[noreturn]] inline void FailLabelsPadding(const Field& labels) {
  FailArgument(
      "The field {} would be padded with a value that counts in a loss. Give "
      "pad a value by field, such as {{{}: -100, ...}}.",
      Quote(labels.name), Quote(labels.name));
}

[[noreturn]] inline void FailMaskPadding(const Field& mask) {
  FailArgument(
      "The mask {0} would be padded with 0, which is a class. Give the id that "
      "your loss ignores, such as pad={{{0}: 255}}.",
      Quote(mask.name));
}

[[noreturn]] inline void FailFeaturesPadding(const Field& features) {
  FailArgument(
      "The field {0} has Whisper's features, whose padding would be taken for "
      "sound. For a Whisper model, give log_mel pad_to=3000 and "
      "transpose=True, "
      "which pads with silence. For another, give lengths= or masks= with no "
      "shapes=, or pad={{{0}: 0}}.",
      Quote(features.name));
}

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_BATCH_PADDING_RULES_H_
