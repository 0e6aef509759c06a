// An Op describes one step of a Dataset; a Stage is that step during a pass.
//
// Saving and restoring are part of being a stage: each block that it gives has
// a Cursor, and Op::Open() takes what a cursor saved.

#ifndef PIPELINE_ENGINE_OP_H_
#define PIPELINE_ENGINE_OP_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pipeline/dataset.h"
#include "pipeline/stats.h"
#include "src/base/access.h"
#include "src/data/block.h"
#include "src/data/op_info.h"
#include "src/engine/context.h"
#include "src/engine/open_args.h"
#include "src/engine/roles.h"

namespace pipeline::internal {

class CycleOp;

// Only the driver calls a stage. It decides what goes where, leaves work on
// payloads to tasks, and never waits.
class Stage {
 public:
  virtual ~Stage() = default;
  // A block, which may have no rows, or null. Unless done(), null means that it
  // must be asked again after the context's next event.
  virtual BlockPtr Next() = 0;
  virtual bool done() const = 0;

 private:
  friend class Input;
  friend class Op;

  // Whose it is, if not the op's that was asked to open. See OpenInputAsOwn().
  const Op* maker_ = nullptr;
};

// How an op's Arguments() may differ from those that a state of version 1 has
// for it, because of the upgrade steps in CHANGELOG.md.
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

// Immutable. A constructor checks its arguments, against the input's fields if
// those are known.
class Op {
 public:
  static constexpr int64_t kEndless = INT64_MAX;

  virtual ~Op() = default;

  // Starts no work, and throws only if the state is damaged.
  virtual std::unique_ptr<Stage> Open(const OpenArgs& args) const = 0;
  // Everything that decides the output. A saved state must match it.
  virtual std::string Arguments() const = 0;
  // For a source of files: a PackSample() for each of a few.
  virtual std::vector<int64_t> ContentSample() const { return {}; }
  virtual Upgrade SinceVersion1() const { return {}; }
  // How many rows a pass gives, if that is known without reading.
  virtual std::optional<int64_t> Length() const { return std::nullopt; }
  // Roughly the same, for dividing a shuffle's turns among sources. A source's
  // first call may read a little. Nothing if there is no telling.
  virtual std::optional<int64_t> EstimateLength() const;
  // How many draws of its own it has. They number the random ops, so that each
  // gets other numbers from one seed.
  virtual int RandomDraws() const { return 0; }
  // Whether its order changes from epoch to epoch.
  virtual bool Reorders() const { return false; }
  // Whether a shuffle downstream changes only the order of its rows, and each
  // has an address of its own, if that goes for its inputs.
  virtual bool KeepsRowsApart() const { return !Regroups(); }
  // Whether it has its input read in another order: shuffle(), and no other.
  virtual bool IsShuffle() const { return false; }
  // Called when a shuffle downstream is built. It may read a little, and throws
  // if that shuffle could not do what it is meant to.
  virtual void PrepareForShuffle() const {}
  // Whether all ranks must have it alike, for each record to go to one of them.
  virtual bool DecidesAssignment() const { return inputs_.empty(); }
  // Whether its rows are made of several of its input's, as batches are.
  virtual bool Regroups() const { return false; }
  // Whether it only passes on rows of its one input, never reading their
  // values.
  virtual bool OnlyForwards() const { return false; }
  // Whether it gives one row for each of its input's, with the same address.
  virtual bool MapsEachRow() const { return false; }
  // Whether it is a batching stage, whose rows have an axis of records.
  virtual bool Batches() const { return false; }

  // Whether it heeds OpenArgs::share, and OpenArgs::global_key.
  virtual bool SupportsSharding() const { return false; }
  virtual bool SupportsRandomAccess() const { return false; }
  // Length(), for an op that SupportsSharding().
  virtual std::optional<int64_t> LengthOf(ShardSpec /*share*/) const {
    return std::nullopt;
  }
  // For a shard: its own.
  virtual std::optional<ShardSpec> OwnShard() const { return std::nullopt; }
  // From the states of all ranks, in order: one from which any number of ranks
  // can go on, if there is such a state.
  virtual std::optional<StageState> Merge(
      const std::vector<StageState>& /*states*/) const {
    return std::nullopt;
  }
  // Whether its state would mean something else if its input's rows were
  // batches of another size.
  virtual bool CountsRows() const { return true; }
  // Whether its first argument is a number of rows that may change when a state
  // is loaded on another number of ranks.
  virtual bool MayResize() const { return false; }
  // Whether it heeds OpenArgs::passes, as a mix does whose inputs go on from
  // one pass into the next.
  virtual bool RunsOn() const {
    return inputs_.size() == 1 && input().RunsOn();
  }
  // The mix or repeat that makes it endless, if other ranks can take over from
  // that one. `endless` is whether it is asked for endless passes.
  virtual const CycleOp* Cycle(bool endless) const {
    return inputs_.size() == 1 ? input().Cycle(endless) : nullptr;
  }
  // Whether it goes through its input more than once.
  virtual bool Repeats() const { return false; }
  // Whether it is a mix that starts an input again before its pass ends.
  virtual bool RestartsInputs() const { return false; }
  // Whether it may end before an input that is a queue does.
  virtual bool LeavesRows() const { return false; }
  // False for a source whose rows differ from process to process.
  virtual bool IsRepeatable() const { return true; }

  // Whether it gives the records that a split by content judges.
  virtual bool IsSource() const { return inputs_.empty(); }
  // For such an op: a hash of a record, without its names and paths. It is part
  // of the state format. Called from tasks.
  virtual uint64_t HashContent(const Block& block, size_t row) const;
  // If that would not be stable: why.
  virtual std::string WhyNoContent() const { return ""; }

  // For a mix: its inputs' names and weights.
  virtual std::vector<MixInputStats> MixInputs() const { return {}; }
  // If it calls the user's code: how many calls may run at once.
  virtual int CallbackThreads() const { return 0; }

  // Whether one that regroups can go on after a tombstone.
  virtual bool PassesTombstones() const { return false; }
  // For messages: what the first source reads.
  virtual std::string DataName() const {
    return inputs_.empty() ? info_.name : input().DataName();
  }

  const OpInfo& info() const { return info_; }
  const std::vector<OpPtr>& inputs() const { return inputs_; }
  const Op& input() const { return *inputs_[0]; }
  // Null if a callback decides it. Then all blocks of a pass have one schema,
  // but for those that hold only tombstones, which may have no fields.
  const SchemaPtr& schema() const { return schema_; }
  const Roles& roles() const { return *roles_; }
  // The ops that feed it, inputs first, and then itself.
  std::vector<const Op*> Lineage() const;
  // The first of those for which the method gives `value`, or null.
  const Op* Find(bool (Op::*method)() const, bool value = true) const;
  // Whether the fault, in its input, lies with storage or memory, so that a run
  // that is resumed may get past it. It must then not give a short batch or
  // window, as it does before the end or damage, or that run would differ.
  bool IsInterruptedBy(const Fault& fault) const;
  // That of the shards among them, where rank 0 of 1 yields to any other.
  virtual std::optional<ShardSpec> ShardedAs() const { return sharded_as_; }
  // For an op that Reorders(): notes a new Loader's first pass, of which this
  // is a hash. True if the one noted before was the same.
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
  // It starts with its inputs' roles. Only for a constructor.
  Roles& ChangeRoles();
  // Open(), for an op that needs no stage of its own.
  std::unique_ptr<Stage> OpenInputAsOwn(const OpenArgs& args) const;
  bool InputsSupportSharding() const;
  // Merge(), for an op whose state is its input's and some values, if those are
  // the same on all ranks.
  std::optional<StageState> MergeAlike(
      const std::vector<StageState>& states) const;
  // Whether the fields of all inputs are known.
  bool InputsKnown() const;
  // How many random draws feed it.
  uint64_t RandomOrdinal() const;
  // For a random op: a key for this opening, unlike any other op's.
  uint64_t RandomKey(uint64_t seed, const OpenArgs& args) const;

 private:
  OpInfo info_;
  std::vector<OpPtr> inputs_;
  SchemaPtr schema_;
  std::shared_ptr<Roles>
      roles_;  // Shared with its input until it changes them.
  std::optional<ShardSpec> sharded_as_;
  mutable std::atomic<uint64_t> last_run_ = 0;
  int depth_ = 1;  // The most ops from a source to here.
};

// An op that judges or changes each row by itself and has no state, so that it
// makes no difference whether rows are dealt and permuted before or after it.
class RowOp : public Op {
 public:
  bool SupportsSharding() const override { return input().SupportsSharding(); }
  bool SupportsRandomAccess() const override {
    return input().SupportsRandomAccess();
  }
  bool CountsRows() const override { return false; }
  std::optional<StageState> Merge(
      const std::vector<StageState>& states) const override {
    return input().Merge(states);
  }

 protected:
  RowOp(OpInfo info, OpPtr input) : Op(std::move(info), std::move(input)) {}
};

// Op::Open(), within the stages that the state or a hook call for.
std::unique_ptr<Stage> OpenStage(const Op& op, const OpenArgs& args);

inline const OpPtr& OpOf(const Dataset& dataset) { return Access::Op(dataset); }

// Makes a `T(info, args...)`, blaming it for what its constructor throws.
template <typename T, typename... Args>
Dataset MakeDataset(std::string type, const Location& at, Args&&... args) {
  const OpInfo info = OpInfo::Create(std::move(type), at);
  return info.Annotating([&] {
    return Access::Wrap<Dataset>(
        std::make_shared<const T>(info, std::forward<Args>(args)...));
  });
}

// Throws InvalidArgument if two fields have one name.
SchemaPtr MakeSchema(Schema schema);
// Throws InvalidArgument, listing the fields, if there is no such field.
size_t FieldIndex(const Schema& schema, std::string_view name);
// Also if it is not a scalar string.
size_t BytesFieldIndex(const Schema& schema, std::string_view name);
// "'tokens': int64[-1]".
std::string FieldString(const Field& field);

// A stage as seen from downstream, where an exception must not overtake the
// rows before it: it becomes a last block, of one tombstone.
class Input {
 public:
  Input(const Op& op, const OpenArgs& args);
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  ~Input() { context_->Retire(std::move(stage_)); }

  // Some rows, or null.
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
  // If the last poll gave nothing: Profile::idle() then, and the round.
  std::optional<std::pair<int64_t, uint64_t>> in_vain_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_OP_H_
