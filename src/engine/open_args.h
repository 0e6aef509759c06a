// What an op is told when it is opened for a pass.
//
// Most of it is requests from stages downstream that want the sources to do
// their work. A shard, for one, has no stage: it only sets `sharding.shard`.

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
#include "src/engine/op_traits.h"
#include "src/engine/roles.h"

namespace pipeline::internal {

class LateSource;
class Op;
class Stage;
struct OpenArgs;
struct RunHistory;

// A record's file and offset. They sort in the order of an unshuffled source.
using FilePlace = std::pair<int32_t, int64_t>;
// For each source, the place of one record.
using SourcePlaces = std::map<const Origin*, FilePlace>;

// A shuffle's request that the sources change their order too.
struct ShuffleRequest {
  uint64_t key = 0;
  int64_t window = 0;
  // A mix lowers this limit on how many splits one source interleaves.
  int64_t max_open_splits = INT64_MAX;
  // It has passed a stage that did not pass it on in state format version 1.
  bool since_version2 = false;
  // From a take or a skip: each rank must get the rows that it gets unshuffled.
  bool keeps_assignment = false;
  // From a take: the last record that it wants of each source. It wants nothing
  // of a source that is absent.
  const SourcePlaces* last = nullptr;
};

// Lets a stage work on the rows of each source upstream, before other ops do.
class SourceHook {
 public:
  virtual ~SourceHook() = default;
  // Opens the source, followed by that work.
  virtual std::unique_ptr<Stage> Open(const Op& source,
                                      const OpenArgs& args) const = 0;
};

// The fields and shapes of one input record, from which a batching op makes a
// padding batch. They are kept from pass to pass, since finding them may mean
// reading. Only one pass's driver uses them at a time.
struct PaddingSample {
  SchemaPtr schema;
  std::vector<Shape> shapes;
};
using PaddingSamples = std::map<const Op*, PaddingSample>;

// The part of OpenArgs that flows upstream: an op passes all of it on to its
// inputs, but for what it changes.
struct PassOptions {
  // Which order to give the rows in.
  struct Order {
    int64_t epoch = 0;
    // Tells apart the repetitions and mix inputs that open one op in a pass.
    uint64_t branch = 0;
    // From an endless repeat: how many times it has opened its input before.
    int64_t repetition = 0;
    // For a continuous op: how many passes to give as one.
    int64_t passes = 1;
    std::optional<ShuffleRequest> shuffle{};
    // From a global shuffle, for an op with random access: permute all rows by
    // this key, and give each rank every `world`th.
    std::optional<uint64_t> global_key{};
  } order{};

  // Which rank to read for.
  struct Sharding {
    // From a shard downstream: give only this rank's rows.
    ShardSpec shard{};
    // The Loader's number of ranks. A shard op with another one is a
    // shard(0, 1), which divides nothing.
    int64_t world = 1;
    // Replaces the rank of the shard ops upstream, as when the Loader finishes
    // the stream of a rank of an earlier run.
    std::optional<ShardSpec> acting_as{};
  } sharding{};

  // How the state is being restored.
  struct Resume {
    // A stage downstream is refilling itself with rows that it has had before.
    bool rereading = false;
    // Not 0 if the order must be that of state format version 1. See
    // resume/old_rules.h.
    int64_t version1 = 0;
    // If set, the op's cycle gives no rows and stores its state here, so the
    // stages after it give only what they hold. See resume/streams.h.
    std::shared_ptr<StageState> drain{};
    // The rest is for a run whose mixes have changed. See resume/history.h.
    std::shared_ptr<const RunHistory> history{};
    // Not 0 if mixes must draw as they did in that era.
    int64_t era = 0;
    // Not negative if the nearest mix must draw only from that input.
    int64_t mix_input = -1;
  } resume{};

  // What becomes of the rows.
  struct Downstream {
    // Damaged rows are dropped, so they do not end the pass.
    bool skips_errors = false;
    // The rows are only looked at and will be read again, so report nothing.
    bool dry_run = false;
    // If set, the last batching stage gives one batch, with no valid row.
    PaddingSamples* padding_only = nullptr;
    const SourceHook* hook = nullptr;
    // The nearest take, which puts back the records of a queue that it leaves.
    TakeScopePtr take_scope{};
    // From next_token: these are to be padded with kIgnoredLabel.
    PackedFields marked_padding{};
    // An op and a field whose files the very next stage takes as LazyBytes.
    std::pair<const Op*, std::string> lazy_files{};
    // From a batch: it reads what this source leaves unread.
    const LateSource* reads_late = nullptr;
  } downstream{};

  // From a mix: this input's part of the Loader's budget.
  std::optional<Budget> budget_part{};
};

// The members that this adds are for one op only, and are not passed on.
struct OpenArgs : PassOptions {
  OpenArgs(Context& pass, const StageState& start, PassOptions options)
      : PassOptions(std::move(options)), context(pass), state(start) {}

  Context& context;
  // Valid only during Open().
  const StageState& state;
  // Keeps `state` alive, if it was made for these arguments.
  std::shared_ptr<const StageState> own_state{};
  // Another stage wraps this op's, and the Input of that one counts the rows.
  bool wrapped = false;

  const Budget& budget() const {
    return budget_part ? *budget_part : context.budget();
  }

  // The arguments for an input, with all options passed on.
  OpenArgs WithState(const StageState& input_state) const {
    return {context, input_state, *this};
  }
  // A copy with no state, for a stage that opens inputs later in the pass.
  OpenArgs ForLater() const;
  // As WithState(), for an input whose order a shuffle downstream must not
  // change.
  OpenArgs WithoutShuffle(const StageState& input_state) const;
  // For one of several inputs or repetitions, each with its own random order.
  OpenArgs ForBranch(const StageState& input_state, uint64_t branch) const;
  // For the input of a stage that restores itself by reading `rows` again.
  // `shuffle` replaces the request from downstream.
  OpenArgs ForRereading(int64_t rows,
                        std::optional<ShuffleRequest> shuffle = {}) const;

  // The key that assigns data to ranks under a shuffle. It depends on no seed,
  // since ranks that were given different seeds would lose and repeat records.
  uint64_t AssignmentKey() const;
  // That key, unless each rank must get what it gets without a shuffle.
  std::optional<uint64_t> AssignmentKeyIfAny() const;

  // The rank whose rows `op` gives, whether the shard is upstream or
  // downstream.
  ShardSpec ShardGivenBy(const Op& op) const;
  void SetShardGivenBy(const Op& op, ShardSpec given);
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_OPEN_ARGS_H_
