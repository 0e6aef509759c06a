// Resuming from a position that was saved under other rules: those of state
// format version 1, those of a stream that is now being drained (see
// streams.h), or the weights of an earlier era (see history.h).
//
// Every stage's part of such a position carries a mark, which has two effects.
// First, the rows that a stage reads again to restore itself come in the old
// order, or they would be other rows. Second, an op marked as version 1 keeps
// that order until it reaches the end of its data, and marks the positions that
// it saves until then.

#ifndef PIPELINE_ENGINE_RESUME_OLD_RULES_H_
#define PIPELINE_ENGINE_RESUME_OLD_RULES_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "src/engine/op.h"

namespace pipeline::internal {

// The bits of a mark, which a state holds under kRulesKey.
inline constexpr int64_t kVersion1 = 1;
// Set with kVersion1 if the pipeline had a shard, even one of a single rank.
inline constexpr int64_t kHadShard = 2;
inline constexpr int64_t kBeforeDrain = 4;

inline constexpr const char* kRulesKey = "rules";
// In a position that wraps its only input: how many rows must still come from
// there by the old rules, and the mark. If those rules are of an era, the
// second key has its number.
inline constexpr const char* kRereadKey = "reread";
inline constexpr const char* kRereadEraKey = "reread_era";

// Adds the bits to the marks of a state and of all its inputs.
void MarkRules(StageState& state, int64_t bits);
// Returns the same rows, whose positions have one more value, such as a mark.
// The inputs' positions are unchanged. `rows` may be null.
BlockPtr WithStateValue(const BlockPtr& rows, const char* key,
                        std::vector<int64_t> value);
// kVersion1 and perhaps kHadShard if the op must keep the old order, or else 0.
int64_t Version1Of(const OpenArgs& args);
int64_t Version1Of(const StageState& state);
// Whether any stage in the state still has the order of version 1.
bool HasVersion1(const StageState& state);

// For OpenArgs::ForRereading(): the input's state.
StageState StateForRereading(const OpenArgs& args, int64_t rows);

// The stage that runs `op` by the old rules, or null if none is needed.
std::unique_ptr<Stage> OpenResumed(const Op& op, const OpenArgs& args);

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_RESUME_OLD_RULES_H_
