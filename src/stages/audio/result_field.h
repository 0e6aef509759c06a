// Where an audio stage puts its result: in place of its input, or in the new
// field that `to` names.

#ifndef PIPELINE_STAGES_AUDIO_RESULT_FIELD_H_
#define PIPELINE_STAGES_AUDIO_RESULT_FIELD_H_

#include <cstddef>
#include <string>
#include <utility>

#include "src/data/block.h"

namespace pipeline::internal {

// For a stage's Arguments.
const std::string& ResultName(const auto& args) {
  return args.options.to.empty() ? args.field : args.options.to;
}

// Puts `result` among the fields, and returns its index.
inline size_t PlaceResult(Schema& fields, size_t input, Field result) {
  const size_t index =
      result.name == fields[input].name ? input : fields.size();
  if (index == fields.size()) fields.emplace_back();
  fields[index] = std::move(result);
  return index;
}

// Views of the block's columns are invalid afterwards.
inline void SetResult(Block& block, size_t index, Column column) {
  if (index == block.columns.size()) block.columns.emplace_back();
  block.columns[index] = std::move(column);
}

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_AUDIO_RESULT_FIELD_H_
