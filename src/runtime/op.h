// An Op describes one step of a Dataset; a Stage is that step during a pass.
//
// Saving and restoring are part of being a stage: each block that it gives has
// a Cursor, and Op::Open() takes what a cursor saved.

#ifndef PIPELINE_RUNTIME_OP_H_
#define PIPELINE_RUNTIME_OP_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pipeline/dataset.h"
#include "src/core/access.h"
#include "src/core/block.h"
#include "src/core/op_info.h"
#include "src/runtime/context.h"

namespace pipeline::internal {

class Op;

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

// One of several ranks.
struct Share {
  int64_t rank = 0;
  int64_t world = 1;

  bool operator==(const Share&) const = default;
};

struct BlankSamples;

struct OpenArgs {
  Context& context;
  const StageState& state;
  // From a shuffle downstream: the source should mix its files with this key.
  std::optional<uint64_t> mix_key{};
  // Tells apart the repetitions and branches that open one op in a pass.
  uint64_t stream = 0;
  // A stage downstream drops damaged rows, so they end nothing.
  bool tolerant = false;
  // From a shard downstream, if the op Divides(): give only this rank's rows.
  Share share{};
  // From a global shuffle downstream, if the op Permutes(): give the rows in
  // the order of this key, and to each rank every `world`th.
  std::optional<uint64_t> global_key{};
  // These two differ from the Loader's own while it finishes the streams of a
  // run that had other ranks. The second replaces each shard's share.
  int64_t epoch = context.epoch();
  std::optional<Share> acting_as{};
  // If set, the last batching stage gives just one batch, with no valid row.
  BlankSamples* blank = nullptr;
  // A stage downstream is being restored from rows that it had already taken.
  bool rereading = false;
  // From an endless repeat downstream: how often it has opened its input
  // before.
  int64_t repetition = 0;

  OpenArgs ForInput(const StageState& input_state,
                    std::optional<uint64_t> input_mix_key = {}) const {
    return {context,   input_state, input_mix_key, stream,
            tolerant,  share,       global_key,    epoch,
            acting_as, blank,       rereading,     repetition};
  }
  // For the input of a stage that, if `again`, reads some rows a second time.
  OpenArgs ForRereading(bool again,
                        std::optional<uint64_t> input_mix_key = {}) const {
    OpenArgs args = ForInput(state.Input(), input_mix_key);
    args.rereading = rereading || again;
    return args;
  }
  // With a mix_key: what decides which rank gets what. No seed does, since
  // ranks that were given different ones would lose and repeat records.
  uint64_t DealKey() const;
  // For one of several openings that a stage makes.
  OpenArgs ForBranch(const StageState& input_state, uint64_t branch) const;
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
  // How many rows a pass gives, if that is known without reading.
  virtual std::optional<int64_t> Length() const { return std::nullopt; }
  virtual bool IsRandom() const { return false; }
  // Whether its rows are made of several of its input's, as batches are.
  virtual bool Regroups() const { return false; }
  // Whether it only passes on rows of its one input, never reading their
  // values.
  virtual bool OnlyForwards() const { return false; }
  // For a batching stage: its BatchOptions::valid, which may be empty.
  virtual std::optional<std::string> ValidField() const { return std::nullopt; }

  // Whether it heeds OpenArgs::share, and OpenArgs::global_key.
  virtual bool Divides() const { return false; }
  virtual bool Permutes() const { return false; }
  // Length(), for an op that Divides().
  virtual std::optional<int64_t> LengthOf(Share /*share*/) const {
    return std::nullopt;
  }
  // For a shard: its own.
  virtual std::optional<Share> OwnShare() const { return std::nullopt; }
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
  // False for a source whose rows differ from process to process.
  virtual bool IsRepeatable() const { return true; }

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
  // The ops that feed it, inputs first, and then itself.
  std::vector<const Op*> Lineage() const;
  // Whether the fault, in its input, lies with storage or memory, so that a run
  // that is resumed may get past it. It must then not give a short batch or
  // window, as it does before the end or damage, or that run would differ.
  bool IsInterruptedBy(const Fault& fault) const;
  // That of the shards among them, which all agree.
  std::optional<Share> ShardedAs() const;

 protected:
  // It starts with its first input's schema.
  Op(OpInfo info, std::vector<OpPtr> inputs);
  Op(OpInfo info, OpPtr input)
      : Op(std::move(info), std::vector{std::move(input)}) {}
  explicit Op(OpInfo info) : Op(std::move(info), std::vector<OpPtr>()) {}

  void SetSchema(SchemaPtr schema) { schema_ = std::move(schema); }
  // Open(), for an op that needs no stage of its own.
  std::unique_ptr<Stage> OpenInputAsOwn(const OpenArgs& args) const;
  bool InputsDivide() const;
  // Merge(), for an op whose state is its input's and some values, if those are
  // the same on all ranks.
  std::optional<StageState> MergeAlike(
      const std::vector<StageState>& states) const;
  // Whether the fields of all inputs are known.
  bool InputsKnown() const;
  // How many random ops feed it.
  uint64_t RandomOrdinal() const;
  // For a random op: a key for this opening, unlike any other op's.
  uint64_t RandomKey(uint64_t seed, const OpenArgs& args) const;

 private:
  OpInfo info_;
  std::vector<OpPtr> inputs_;
  SchemaPtr schema_;
  int depth_ = 1;  // The most ops from a source to here.
};

// An op that judges or changes each row by itself and has no state, so that it
// makes no difference whether rows are dealt and permuted before or after it.
class RowOp : public Op {
 public:
  bool Divides() const override { return input().Divides(); }
  bool Permutes() const override { return input().Permutes(); }
  bool CountsRows() const override { return false; }
  std::optional<StageState> Merge(
      const std::vector<StageState>& states) const override {
    return input().Merge(states);
  }

 protected:
  RowOp(OpInfo info, OpPtr input) : Op(std::move(info), std::move(input)) {}
};

inline const OpPtr& OpOf(const Dataset& dataset) { return Access::Op(dataset); }

// Makes a `T(info, args...)`, blaming it for what its constructor throws.
template <typename T, typename... Args>
Dataset MakeDataset(std::string type, const Location& at, Args&&... args) {
  const OpInfo info = OpInfo::Create(std::move(type), at);
  return info.Blaming([&] {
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

#endif  // PIPELINE_RUNTIME_OP_H_
