// Where a stage puts its result: in place of its input, or in the new
// field that `to` names.

#ifndef PIPELINE_STAGES_COMMON_RESULT_FIELD_H_
#define PIPELINE_STAGES_COMMON_RESULT_FIELD_H_

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>

#include "src/base/fail.h"
#include "src/data/block.h"

namespace pipeline::internal {

// For a stage's Arguments.
const std::string& ResultName(const auto& args) {
  return args.options.to.empty() ? args.field : args.options.to;
}

// Puts `result` among the fields, and returns its index.
inline size_t PlaceResult(Schema& fields, size_t input, Field result) {
  if (result.name == fields[input].name) {
    fields[input] = std::move(result);
    return input;
  }
  if (std::ranges::count(fields, result.name, &Field::name) > 0) {
    FailArgument(
        "to={} names a field that exists. Choose another name, or drop that "
        "field first.",
        Quote(result.name));
  }
  fields.push_back(std::move(result));
  return fields.size() - 1;
}

// Views of the block's columns are invalid afterwards.
inline void SetResult(Block& block, size_t index, Column column) {
  if (index == block.columns.size()) block.columns.emplace_back();
  block.columns[index] = std::move(column);
}

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_COMMON_RESULT_FIELD_H_
