// A stack frame's id spells out the frame, as "file:line:function". So an op's
// record needs no table of frames, even after it is serialized and parsed.

#ifndef PIPELINE_BASE_FRAME_ID_H_
#define PIPELINE_BASE_FRAME_ID_H_

#include <optional>
#include <string>
#include <string_view>

#include "pipeline/location.h"

namespace pipeline::internal {

// Always UTF-8.
std::string FrameId(const Location& location);
// Nothing if FrameId() did not make `id`.
std::optional<Location> ParseFrameId(std::string_view id);

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_FRAME_ID_H_
