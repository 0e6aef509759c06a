// A Loader's state as JSON. docs/resume.md describes it.

#ifndef PIPELINE_LOADER_STATE_H_
#define PIPELINE_LOADER_STATE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/loader.h"
#include "src/data/position.h"
#include "src/engine/op.h"
#include "src/loader/saved_pipeline.h"

namespace pipeline::internal {

struct LoaderState {
  int64_t epoch = 0;
  // `round` counts passes over the data, and `step` the elements handed out in
  // this epoch. Without the Loader's `steps`, the round equals the epoch.
  int64_t round = 0;
  int64_t step = 0;
  StageState position{};
  // What the position needs of earlier changes to its mixes. It may be null.
  std::shared_ptr<const RunHistory> history{};
  // The rank that saved it. Encode() ignores this, and uses the pipeline's.
  ShardSpec shard{};
  bool sharded = false;  // Whether its pipeline had a shard at all.
};

inline bool IsShard(const Op* op) { return op->traits().sharding.is_shard; }

// Describes an op for a saved state. The text is ASCII, and stays short however
// many features the op has.
std::string DescribeOp(const Op& op);

// For a state of version 1: rewrites each saved step that an upgrade turned
// into one of `ops`, and removes the steps that an upgrade merged into another.
void UpgradeSteps(const std::vector<const Op*>& ops,
                  std::vector<std::string>& saved);

// If the steps differ because a default has changed, returns a space and a
// sentence that names the argument needed to continue the saved run.
std::string HowToContinue(std::string_view was, const Op& op);

// The state from which the rank `shard` continues, given those of another
// number of ranks, in order. `endless` is as for Op::cycle().
LoaderState AssignStreams(const Op& op, bool endless,
                          const std::vector<LoaderState>& states,
                          ShardSpec shard);

class StateCodec {
 public:
  StateCodec(const Op& last, std::optional<int64_t> steps);

  std::string Encode(const LoaderState& state) const;
  // Throws InvalidArgument if the text is no state, and FailedPrecondition if
  // it is for other data, another pipeline, another rank or a later version.
  // Any rank may load the state of a pipeline that had no shard.
  LoaderState Decode(std::string_view text, const Allow& allowed) const;
  // Decodes the states of all ranks, and sorts them by rank. Throws as Decode()
  // does, and if a rank is missing. If the number of ranks has changed, the
  // batch size may have too.
  std::vector<LoaderState> DecodeAll(const std::vector<std::string>& texts,
                                     const Allow& allowed) const;

  // That of the pipeline's shards, or rank 0 of 1.
  ShardSpec shard() const { return shard_.value_or(ShardSpec()); }

  // A line for each op. Ranks that agree have the same.
  const std::vector<std::string>& pipeline() const { return pipeline_; }

 private:
  // What a state says of its pipeline.
  struct SavedSteps {
    std::vector<std::string> steps;
    std::vector<std::string> long_mixes;  // As for MatchPipelines().
    int64_t version;
    int64_t world;  // 0 if it had no shard.
  };
  // How that differs from this one.
  struct Changes {
    std::optional<int64_t> steps{};  // The saved Loader's.
    bool batch_size = false;
    std::optional<PipelineMatch> match{};  // Only if there are mixes.
  };

  LoaderState Parse(std::string_view text, const Allow& allowed) const;
  // These two throw unless the state is of this pipeline and this data, but for
  // what is allowed. With the number of ranks, the batch size may always
  // change.
  Changes CheckPipeline(SavedSteps run, const Allow& allowed) const;
  void CheckContents(const std::vector<int64_t>& saved,
                     const Changes& changes) const;
  // Makes the state fit this pipeline. `history` is the saved one, or empty.
  void ApplyChanges(const Changes& changes, const StageState& history,
                    LoaderState& state) const;

  const Op* last_;
  std::vector<const Op*> ops_;  // One per line.
  std::optional<ShardSpec> shard_;
  std::optional<int64_t> steps_;
  std::vector<std::string> pipeline_;  // From the source on.
  std::vector<int64_t> samples_;       // The content samples of all sources.
  std::vector<const Op*> mixes_;
  std::vector<std::string>
      long_mixes_;  // Their arguments, if too long to show.
  // An input with no weight needs a history, so that it can be removed.
  bool has_idle_input_ = false;
  std::string shard_step_;  // Empty if there is no shard.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_STATE_H_
