// How a position holds the streams of old ranks.

#ifndef PIPELINE_LOADER_STREAM_STATE_H_
#define PIPELINE_LOADER_STREAM_STATE_H_

#include <utility>

#include "src/data/position.h"

namespace pipeline::internal {

inline constexpr const char* kStreamsKey = "streams";
// Beside that, if the streams are to be drained: where this rank then goes on.
inline constexpr const char* kFrontierKey = "frontier";

// The position at which all stages start, but a cycle has the state `own`.
inline StageState HandedOver(StageState own) {
  return {{{StageState::kHandover, {}}}, {std::move(own)}};
}

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_STREAM_STATE_H_
