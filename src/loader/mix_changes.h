// Carries a saved position over to a pipeline whose mixes have changed. See
// src/engine/resume/history.h.

#ifndef PIPELINE_LOADER_MIX_CHANGES_H_
#define PIPELINE_LOADER_MIX_CHANGES_H_

#include <memory>
#include <vector>

#include "src/loader/saved_pipeline.h"
#include "src/loader/state.h"

namespace pipeline::internal {

// What a state keeps of the history. `mixes` are the pipeline's, inputs first.
// It leaves out the eras that `position` no longer needs.
StageState EncodeHistory(const RunHistory& history,
                         const std::vector<const Op*>& mixes,
                         const StageState& position);

// Rewrites the position and sets the history of `state`, which was saved with
// `saved`, or with no history if that is empty. `endless` is as for
// Op::cycle(). Throws FailedPrecondition if records would be lost or repeated.
void ApplyMixChanges(const Op& last, bool endless,
                     const std::vector<MatchedMix>& mixes,
                     const StageState& saved, LoaderState& state);

// The history that serves the positions of all these ranks. It may be null.
std::shared_ptr<const RunHistory> JoinHistories(
    const std::vector<LoaderState>& states);

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_MIX_CHANGES_H_
