// What other stages need to know of Dataset::Shuffle().

#ifndef PIPELINE_STAGES_SHUFFLE_H_
#define PIPELINE_STAGES_SHUFFLE_H_

#include "src/runtime/op.h"

namespace pipeline::internal {

bool IsShuffle(const Op& op);

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_SHUFFLE_H_
