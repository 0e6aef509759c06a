// Going on with another number of ranks. Each old rank's stream of elements is
// finished from its exact state, by one new rank or by a few that share it.

#ifndef PIPELINE_RUNTIME_STREAMS_H_
#define PIPELINE_RUNTIME_STREAMS_H_

#include <memory>
#include <vector>

#include "src/runtime/op.h"
#include "src/runtime/state.h"

namespace pipeline::internal {

// The state from which the rank `share` goes on. `states` has one for each old
// rank, in order.
LoaderState DealStreams(const Op& op, const std::vector<LoaderState>& states,
                        Share share);

// Whether the position is one that DealStreams() made, or follows from one.
bool HasStreams(const StageState& position);

// The same as `op`, but it can also be opened at such a position.
OpPtr WithStreams(OpPtr op);

}  // namespace pipeline::internal

#endif  // PIPELINE_RUNTIME_STREAMS_H_
