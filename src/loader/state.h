// A Loader's state as JSON. docs/resume.md describes it.

#ifndef PIPELINE_LOADER_STATE_H_
#define PIPELINE_LOADER_STATE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "src/data/position.h"
#include "src/engine/op.h"

namespace pipeline::internal {

struct LoaderState {
  int64_t epoch = 0;
  // `round` counts passes over the data, and `step` the elements handed out in
  // this epoch. Without the Loader's `steps`, the round equals the epoch.
  int64_t round = 0;
  int64_t step = 0;
  StageState position{};
  // The rank that saved it. Encode() ignores this, and uses the pipeline's.
  ShardSpec shard{};
  bool other_batch_size = false;
  bool sharded = false;  // Whether its pipeline had a shard at all.
};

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
  LoaderState Decode(std::string_view text) const;
  // Decodes the states of all ranks, and sorts them by rank. Throws as Decode()
  // does, and if a rank is missing. If the number of ranks has changed, the
  // batch size may have too.
  std::vector<LoaderState> DecodeAll(
      const std::vector<std::string>& texts) const;

  // That of the pipeline's shards, or rank 0 of 1.
  ShardSpec shard() const { return shard_.value_or(ShardSpec()); }

  // A line for each op. Ranks that agree have the same.
  const std::vector<std::string>& pipeline() const { return pipeline_; }

 private:
  LoaderState Parse(std::string_view text) const;
  // Throws unless `saved` describes this pipeline. `world` is the state's
  // number of ranks, or 0 if it had no shard. If that has changed, the last
  // batch size may differ, and this returns whether it does.
  bool CheckPipeline(std::vector<std::string> saved, int64_t version,
                     int64_t world) const;

  void CheckContents(const std::vector<int64_t>& saved) const;

  std::vector<const Op*> ops_;  // One per line.
  std::optional<ShardSpec> shard_;
  std::optional<int64_t> steps_;
  std::vector<std::string> pipeline_;  // From the source on.
  // The content samples of all sources, each with its op.
  std::vector<std::pair<int64_t, const Op*>> samples_;
  std::string shard_step_;  // Empty if there is no shard.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_STATE_H_
