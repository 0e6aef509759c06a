// Reads back the text by which a state knows a mix or a concatenate.

#ifndef PIPELINE_STAGES_ORDER_READ_STEP_H_
#define PIPELINE_STAGES_ORDER_READ_STEP_H_

#include <optional>
#include <string_view>

#include "src/engine/resume/history.h"

namespace pipeline::internal {

// Implements MixingOp::ReadStep().
std::optional<JoiningStep> ReadJoiningStep(std::string_view type,
                                           std::string_view arguments);

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_ORDER_READ_STEP_H_
