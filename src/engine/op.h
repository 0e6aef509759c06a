// An Op describes one step of a Dataset. A Stage runs that step for one pass.
//
// Every stage can be saved and restored: each block that it gives has a Cursor,
// and Op::Open() accepts the state that a cursor saved.

#ifndef PIPELINE_ENGINE_OP_H_
#define PIPELINE_ENGINE_OP_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pipeline/dataset.h"
#include "pipeline/internal/call.h"
#include "src/base/access.h"
#include "src/data/block.h"
#include "src/data/op_info.h"
#include "src/engine/context.h"
#include "src/engine/op_traits.h"
#include "src/engine/open_args.h"
#include "src/engine/roles.h"

namespace pipeline::internal {

// Only the driver calls a stage. A stage decides which row goes where, leaves
// the work on payloads to tasks, and never waits.
class Stage {
 public:
  virtual ~Stage() = default;
  // Returns a block, which may have no rows, or null. Unless done(), null means
  // "ask again after the context's next event".
  virtual BlockPtr Next() = 0;
  virtual bool done() const = 0;

 private:
  friend class Input;
  friend class Op;

  // The op that made it, if that is not the op that was opened. See
  // Op::OpenInputAsOwn().
  const Op* maker_ = nullptr;
};

// How an op's Arguments() may differ from those in a state of format version 1,
// because the user followed the upgrade steps in CHANGELOG.md.
struct Upgrade {
  // Options that a step adds or changes. None gives a position another meaning.
  std::vector<std::string_view> options{};
  bool infers_lists = false;  // Of numbers, which were json.
  // If a default has changed: the argument that restores it.
  std::string_view advice{};
  // The same arguments now mean something else: always, or if this field is a
  // list that was json.
  bool differs = false;
  std::string differs_for_list{};
};

using OpPtr = std::shared_ptr<const Op>;

// Immutable, and shared by all Loaders and threads. A constructor checks its
// arguments, against the input's fields if those are known, and then sets the
// schema, the roles and the traits.
class Op {
 public:
  static constexpr int64_t kEndless = INT64_MAX;

  virtual ~Op() = default;

  // Starts no work, and throws only if the state is damaged.
  virtual std::unique_ptr<Stage> Open(const OpenArgs& args) const = 0;
  // Everything that decides the output. A saved state must match it.
  virtual std::string Arguments() const = 0;
  virtual Upgrade SinceVersion1() const { return {}; }

  // How many rows a pass gives to one rank, if that is known without reading.
  // Rank 0 of 1 means the op as it was built. Any other rank comes from a shard
  // downstream, or else replaces the rank of the shards upstream. By default it
  // is known only for RowMapping::kOneToOne.
  virtual std::optional<int64_t> LengthFor(ShardSpec rank) const;
  std::optional<int64_t> Length() const { return LengthFor({}); }
  // Roughly Length(), for weighting the sources of a shuffle. A source's first
  // call may read a little. Nothing if it cannot be estimated.
  virtual std::optional<int64_t> EstimateLength() const;
  // Called when a shuffle is built downstream. It may read a little, and throws
  // if that shuffle could not do its job.
  virtual void PrepareForShuffle() const {}
  // Merges the states of all ranks, given in order, into one from which any
  // number of ranks can continue. Nothing if there is no such state. By
  // default there is one only if the op is stateless, and its input has one.
  virtual std::optional<StageState> Merge(
      const std::vector<StageState>& states) const;
  // For an op that gives records: a hash of one, without its names and paths.
  // Saved states depend on it. Called from tasks.
  virtual uint64_t HashContent(const Block& block, size_t row) const;

  const OpTraits& traits() const { return traits_; }
  const OpInfo& info() const { return info_; }
  const std::vector<OpPtr>& inputs() const { return inputs_; }
  const Op& input() const { return *inputs_[0]; }
  // Null if a callback decides it. Then all blocks of a pass have one schema,
  // but for those that hold only tombstones, which may have no fields.
  const SchemaPtr& schema() const { return schema_; }
  const Roles& roles() const { return *roles_; }
  // The rank that its shards were given, or rank 0 of 1.
  ShardSpec shard() const {
    return traits_.sharding.shard.value_or(ShardSpec());
  }
  // Chooses between the two cycles of OpTraits::Passes.
  const CycleOp* cycle(bool endless_passes) const {
    return endless_passes ? traits_.passes.cycle_if_endless
                          : traits_.passes.cycle;
  }
  // For messages: what the first source reads.
  const std::string& DataName() const;

  // The call that made this op and no other, or null. Workers repeat it.
  const std::shared_ptr<const Call>& call() const { return call_; }
  // Only for whoever has just made the op.
  void NoteCall(std::shared_ptr<const Call> call) const {
    call_ = std::move(call);
  }
  // The number of random draws upstream.
  uint64_t RandomOrdinal() const;

  // All ops upstream, inputs first, and then this one.
  std::vector<const Op*> Lineage() const;
  // The first op of the lineage whose traits match, or null.
  const Op* FindInLineage(
      const std::function<bool(const OpTraits&)>& matches) const;
  const Op* FindQueue() const;

  // Whether a fault in its input lies with storage or memory, so that a resumed
  // run may get past it. The op must then not give the short batch or window
  // that it gives before the end or before damage, or that run would differ.
  bool IsInterruptedBy(const Fault& fault) const;
  // For an op that reorders: records the hash of a new Loader's first pass, and
  // returns whether the one recorded before was the same.
  bool NoteRerun(uint64_t pass) const {
    return last_run_.exchange(pass) == pass;
  }

 protected:
  // It starts with its first input's schema.
  Op(OpInfo info, std::vector<OpPtr> inputs);
  Op(OpInfo info, OpPtr input)
      : Op(std::move(info), std::vector{std::move(input)}) {}
  explicit Op(OpInfo info) : Op(std::move(info), std::vector<OpPtr>()) {}

  void SetSchema(SchemaPtr schema) { schema_ = std::move(schema); }
  // These two are only for a constructor. The roles start as the inputs'.
  Roles& ChangeRoles();
  OpTraits& ChangeTraits() { return traits_; }
  // Implements Open() for an op that needs no stage of its own.
  std::unique_ptr<Stage> OpenInputAsOwn(const OpenArgs& args) const;
  bool InputsSupportSharding() const;
  // Implements Merge() for an op whose state is its input's plus some values.
  // It fails unless those values are the same on all ranks.
  std::optional<StageState> MergeAlike(
      const std::vector<StageState>& states) const;
  // The sum of `rows(i)` over the inputs, up to kEndless, if all are known.
  std::optional<int64_t> SumOverInputs(
      const std::function<std::optional<int64_t>(size_t)>& rows) const;
  // Whether the fields of all inputs are known.
  bool InputsKnown() const;
  // For a random op: a key for this opening, unlike any other op's.
  uint64_t RandomKey(uint64_t seed, const OpenArgs& args) const;

 private:
  OpInfo info_;
  std::vector<OpPtr> inputs_;
  SchemaPtr schema_;
  std::shared_ptr<Roles> roles_;  // Its input's, until it changes them.
  OpTraits traits_;
  mutable std::shared_ptr<const Call> call_;
  mutable std::atomic<uint64_t> last_run_ = 0;
  int depth_ = 1;  // Ops on the longest path from a source to here.
};

// An op that filters or changes rows without regard to their order, so that
// rows can be sharded and permuted before it or after it. It is stateless by
// default.
class RowOp : public Op {
 protected:
  RowOp(OpInfo info, OpPtr input, RowMapping rows);
};

// Calls Op::Open(), unless workers run the op, and wraps the stage as the state
// or a SourceHook needs.
std::unique_ptr<Stage> OpenStage(const Op& op, const OpenArgs& args);

inline const OpPtr& OpOf(const Dataset& dataset) { return Access::Op(dataset); }

// Makes a `T(info, args...)`, and names it in what its constructor throws.
template <typename T, typename... Args>
Dataset MakeDataset(std::string type, Location at, Args&&... args) {
  if (at.callee.empty()) at.callee = type;
  const OpInfo info = OpInfo::Create(std::move(type), std::move(at));
  return info.Annotating([&] {
    return Access::Wrap<Dataset>(
        std::make_shared<const T>(info, std::forward<Args>(args)...));
  });
}

// A stage as the next one sees it. It counts the rows, and turns an exception
// into a last block of one tombstone, so that an error never overtakes rows.
class Input {
 public:
  Input(const Op& op, const OpenArgs& args);
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  ~Input() { context_->Retire(std::move(stage_)); }

  // A block with at least one row, or null.
  BlockPtr Next();
  bool done() const { return failed_ || stage_->done(); }

 private:
  BlockPtr Poll();

  const Op* op_;
  Context* context_;
  std::shared_ptr<Stage> stage_;
  bool failed_ = false;
  OpMeter* meter_;                 // The stage's.
  std::vector<OpMeter*> counted_;  // Of the ops whose rows these are.
  // If the last poll gave nothing: Profile::idle() then, and the driver's
  // round.
  std::optional<std::pair<int64_t, uint64_t>> empty_poll_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_OP_H_
