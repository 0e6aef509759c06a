// What an op is told when it is opened for a pass. Most of it comes from stages
// downstream, which have their sources do the work.

#ifndef PIPELINE_ENGINE_OPEN_ARGS_H_
#define PIPELINE_ENGINE_OPEN_ARGS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "src/data/block.h"
#include "src/engine/context.h"

namespace pipeline::internal {

class Op;
class Stage;
struct PaddingSamples;
struct OpenArgs;

// One of several ranks.
struct ShardSpec {
  int64_t rank = 0;
  int64_t world = 1;

  bool operator==(const ShardSpec&) const = default;
};

// A record's file and offset, which sort as a source without a shuffle reads.
using FilePlace = std::pair<int32_t, int64_t>;
// For each source, the place of one record.
using SourcePlaces = std::map<const Origin*, FilePlace>;

// A shuffle's request that the sources change their order too.
struct Shuffling {
  static constexpr int64_t kMaxLanes = 16;

  uint64_t key = 0;
  int64_t window = 0;
  // How many parts of a source may be read in turn. Several sources share them.
  int64_t lanes = kMaxLanes;
  // It has come through a stage that stopped it in format version 1.
  bool since_version2 = false;
  // From a take or a skip: each rank must have the rows that it has in order.
  bool keeps_assignment = false;
  // From a take: the last record that is wanted of each source that has any.
  const SourcePlaces* last = nullptr;
};

// Work that a stage has done on the rows of each source upstream.
class SourceHook {
 public:
  virtual ~SourceHook() = default;
  // Opens the source, with that work after it.
  virtual std::unique_ptr<Stage> Open(const Op& source,
                                      const OpenArgs& args) const = 0;
};

// The part of OpenArgs that an op passes on to its inputs.
struct Opening {
  std::optional<Shuffling> shuffling{};
  // Tells apart the repetitions and branches that open one op in a pass.
  uint64_t stream = 0;
  // How many inputs, with this one, the stages downstream read side by side.
  int64_t open_inputs = 1;
  // A stage downstream drops damaged rows, so they end nothing.
  bool tolerant = false;
  // From a shard downstream, if the op SupportsSharding(): give only this
  // rank's rows.
  ShardSpec share{};
  // From a global shuffle downstream, if the op SupportsRandomAccess(): give
  // the rows in the order of this key, and to each rank every `world`th.
  std::optional<uint64_t> global_key{};
  int64_t epoch = 0;
  // That of the Loader's shards. A shard of 1 among larger ones divides
  // nothing.
  int64_t world = 1;
  // Replaces the share of each shard that divides, as when the Loader finishes
  // the streams of a run that had other ranks.
  std::optional<ShardSpec> acting_as{};
  // If set, the last batching stage gives just one batch, with no valid row.
  PaddingSamples* padding_only = nullptr;
  // A stage downstream is being restored from rows that it had already taken.
  bool rereading = false;
  // From an endless repeat downstream: how often it has opened its input
  // before.
  int64_t repetition = 0;
  // If the op RunsOn(): how many passes to give as one.
  int64_t passes = 1;
  const SourceHook* hook = nullptr;
  // The rows are only looked at and will be read again, so nothing is reported.
  bool dry_run = false;
  // Not 0 if the order must be that of format version 1. See resumed.h.
  int64_t version1 = 0;
  // If set, the op's Cycle() gives nothing, and puts its state here. The stages
  // after it give what they still hold. See streams.h.
  std::shared_ptr<StageState> drain{};
  // The nearest take downstream, for a queue's records.
  TakeScopePtr take_scope{};
  // From a mix downstream: this input's part of the Loader's budget.
  std::optional<Budget> budget_part{};
};

struct OpenArgs : Opening {
  OpenArgs(Context& pass, const StageState& start, Opening opening)
      : Opening(std::move(opening)), context(pass), state(start) {}

  Context& context;
  const StageState& state;
  // Keeps `state` alive, if it was made for these arguments.
  std::shared_ptr<const StageState> own_state{};
  // The op's rows are counted by the Input that reads a stage around this one.
  bool wrapped = false;

  const Budget& budget() const {
    return budget_part ? *budget_part : context.budget();
  }

  // For an input whose order a shuffle downstream may change...
  OpenArgs PassingOn(const StageState& input_state) const {
    return {context, input_state, *this};
  }
  // ...and for one whose order it must not.
  OpenArgs ForInput(const StageState& input_state) const;
  // For one of several openings that a stage makes.
  OpenArgs ForBranch(const StageState& input_state, uint64_t branch) const;
  // For the input of a stage that reads `rows` a second time to restore itself.
  OpenArgs ForRereading(int64_t rows,
                        std::optional<Shuffling> input_shuffling = {}) const;

  // Under a shuffle: what decides which rank gets what. No seed does, since
  // ranks that were given different ones would lose and repeat records.
  uint64_t AssignmentKey() const;
  // That, unless the ranks must get what they do without a shuffle.
  std::optional<uint64_t> AssignmentKeyIfAny() const;

  // The share that `op` gives, whether the shard is upstream or downstream.
  ShardSpec ShardGivenBy(const Op& op) const;
  void SetShardGivenBy(const Op& op, ShardSpec given);
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_OPEN_ARGS_H_
