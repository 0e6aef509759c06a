// What a mix needs of Dataset::Repeat().

#ifndef PIPELINE_STAGES_ORDER_REPEAT_H_
#define PIPELINE_STAGES_ORDER_REPEAT_H_

#include "src/engine/op.h"

namespace pipeline::internal {

// Repeats `input` endlessly on behalf of `mix`. Ranks rotate their shards from
// one repetition to the next, so that each gets some records even of an input
// that has fewer records than there are ranks.
OpPtr RepeatForMix(const OpInfo& mix, OpPtr input);

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_ORDER_REPEAT_H_
