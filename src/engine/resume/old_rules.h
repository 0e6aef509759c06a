// Going on from a position that was saved under other rules: those of format
// version 1, or those of a stream that is now to be drained (see streams.h).
//
// Each stage's part of such a position is marked. Two things follow from a
// mark. What a stage reads again to restore itself comes by the old rules, or
// it would be other rows. And an op of version 1 keeps its order to the end of
// its trip through the data, and goes on marking its positions until then.

#ifndef PIPELINE_ENGINE_RESUME_OLD_RULES_H_
#define PIPELINE_ENGINE_RESUME_OLD_RULES_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "src/engine/op.h"

namespace pipeline::internal {

// The bits of a mark.
inline constexpr int64_t kVersion1 = 1;
// Beside that: the pipeline had a shard, even if only of one rank.
inline constexpr int64_t kHadShard = 2;
inline constexpr int64_t kBeforeDrain = 4;

inline constexpr const char* kRulesKey = "rules";

// Adds the bits to the marks of a state and of all its inputs.
void MarkRules(StageState& state, int64_t bits);
// The same rows, with one more value in their positions, such as a mark. The
// inputs' positions stay as they are. `rows` may be null.
BlockPtr WithStateValue(const BlockPtr& rows, const char* key,
                        std::vector<int64_t> value);
// The bits of version 1, if the op must have that order, or else 0.
int64_t Version1Of(const OpenArgs& args);
int64_t Version1Of(const StageState& state);
// Whether any part of the state is on a trip of version 1.
bool HasVersion1(const StageState& state);

// For OpenArgs::ForRereading(): the input's state.
StageState StateForRereading(const OpenArgs& args, int64_t rows);

// The stage that runs `op` by the old rules, or null if none is needed.
std::unique_ptr<Stage> OpenResumed(const Op& op, const OpenArgs& args);

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_RESUME_OLD_RULES_H_
