// What a mix needs of Dataset::Repeat().

#ifndef PIPELINE_STAGES_ORDER_REPEAT_H_
#define PIPELINE_STAGES_ORDER_REPEAT_H_

#include "src/engine/op.h"

namespace pipeline::internal {

// `input` again and again, on behalf of `mix`. Ranks swap shares from one trip
// to the next, so that each has some of an input with fewer records than ranks.
OpPtr RepeatForMix(const OpInfo& mix, OpPtr input);

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_ORDER_REPEAT_H_
