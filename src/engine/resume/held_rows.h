// How far the rows that a stage holds reach into an endless input.
//
// Such a stage saves its input's position before those rows. Some may be of a
// repetition that had not begun there, and other ranks must not deal that one
// anew (see streams.h). So the stage's position also lists those repetitions.

#ifndef PIPELINE_ENGINE_RESUME_HELD_ROWS_H_
#define PIPELINE_ENGINE_RESUME_HELD_ROWS_H_

#include <cstdint>
#include <vector>

#include "src/engine/resume/streams.h"

namespace pipeline::internal {

// For each BegunTrips: the length of its path, the path, and its count. The key
// is absent if there is none.
inline constexpr const char* kBegunKey = "begun";

// One number of a frontier that the held rows raise.
struct BegunTrips {
  // Which repeat: an input's index for each mix on the way there. Unlike an
  // index into the frontier, it keeps its meaning when other inputs are
  // removed.
  std::vector<int64_t> path;
  int64_t count = 0;
};

std::vector<BegunTrips> BegunTripsOf(const StageState& position);
void SetBegunTrips(const std::vector<BegunTrips>& trips, StageState& position);

// For a stage that is opened with `args`: the cycle that makes its `input`
// endless, or null.
const CycleOp* CycleBehind(const Op& input, const OpenArgs& args);
// Completes the `position` of a stage that holds rows. `after` is its input's
// position after the last of them.
void NoteHeldRows(const CycleOp& cycle, const StageState& after,
                  StageState& position);
// For CycleOp::FrontierAt(): raises the frontier by what the stages hold from
// `position` up to `own`, which is the cycle's position, or null at its start.
void AdvanceByHeldRows(const CycleOp& cycle, const StageState& position,
                       const StageState* own, Frontier& frontier);

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_RESUME_HELD_ROWS_H_
