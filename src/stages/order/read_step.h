// Reads back the text by which a state knows an op, as far as a change to a mix
// needs it.

#ifndef PIPELINE_STAGES_ORDER_READ_STEP_H_
#define PIPELINE_STAGES_ORDER_READ_STEP_H_

#include <optional>
#include <string_view>

#include "src/engine/resume/history.h"

namespace pipeline::internal {

// Implements MixingOp::ReadStep(). A source is known by the start of its type.
std::optional<SavedStep> ReadSavedStep(std::string_view type,
                                       std::string_view arguments);

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_ORDER_READ_STEP_H_
