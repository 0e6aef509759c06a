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
  // How many times the data has been gone through, and how many elements of the
  // epoch have been handed out. Without `steps`, the first is the epoch.
  int64_t round = 0;
  int64_t step = 0;
  StageState position{};
  // Whose it is. Encode() goes by the pipeline's own.
  ShardSpec shard{};
  bool other_batch_size = false;
  bool sharded = false;  // Whether its pipeline had a shard at all.
};

// The op as a state has it: in ASCII, and short however many features it has.
std::string DescribeOp(const Op& op);

// The state from which the rank `shard` continues, given those of another
// number of ranks, in order. `endless` is as for Op::cycle().
LoaderState AssignStreams(const Op& op, bool endless,
                          const std::vector<LoaderState>& states,
                          ShardSpec shard);

class StateCodec {
 public:
  StateCodec(const Op& last, std::optional<int64_t> steps);

  std::string Encode(const LoaderState& state) const;
  // Throws InvalidArgument if it is not a state, and FailedPrecondition if it
  // is that of other data, another pipeline, another rank or a later version.
  // One that had no shard is any rank's.
  LoaderState Decode(std::string_view text) const;
  // Every rank's state, which it puts in order. Throws likewise, and if a rank
  // is missing. With another number of ranks, batches may have another size.
  std::vector<LoaderState> DecodeAll(
      const std::vector<std::string>& texts) const;

  // That of the pipeline's shards, or rank 0 of 1.
  ShardSpec shard() const { return shard_.value_or(ShardSpec()); }

  // A line for each op. Ranks that agree have the same.
  const std::vector<std::string>& pipeline() const { return pipeline_; }

 private:
  LoaderState Parse(std::string_view text) const;
  // Returns whether the size of the last batches differs, as it may if the
  // state is of another number of ranks than `world`, or 0 if it had no shard.
  bool CheckPipeline(std::vector<std::string> saved, int64_t version,
                     int64_t world) const;

  void CheckContents(const std::vector<int64_t>& saved) const;

  std::vector<const Op*> ops_;  // One per line.
  std::optional<ShardSpec> shard_;
  std::optional<int64_t> steps_;
  std::vector<std::string> pipeline_;  // From the source on.
  // Those of all sources, each with its op.
  std::vector<std::pair<int64_t, const Op*>> samples_;
  std::string shard_step_;  // Empty if there is no shard.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_STATE_H_
