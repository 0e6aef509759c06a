// The batch with no valid row that Even::kPad sends.

#ifndef PIPELINE_STAGES_BATCH_PADDING_BATCH_H_
#define PIPELINE_STAGES_BATCH_PADDING_BATCH_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "src/stages/batch/batch_layout.h"

namespace pipeline::internal {

// What a batching op opens for PassOptions' `padding_only`. `frame_for` gives
// the frame of a batch whose records have some length.
std::unique_ptr<Stage> OpenPaddingBatch(
    const Op& op, const PerSchema<BatchLayout>& layouts,
    std::function<BatchFrame(int64_t length)> frame_for, const OpenArgs& args);

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_BATCH_PADDING_BATCH_H_
