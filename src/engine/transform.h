// The interface of every stage that works on each record by itself.
//
// Such a stage has no position to save. The engine runs it in parallel, fuses
// it with its neighbours into one task, keeps its errors in order, profiles it,
// and resumes it. stages/fields/decode_raw.cc is a short example.
//
// A transform is a class derived from Transform that also has:
//
//   kType      The op's type in graphs and states, such as "DecodeRaw".
//   Arguments  A struct. Its `void Visit(auto& arg)` names each member once, as
//              arguments.h explains. That gives Python's binding, and the text
//              by which a saved state knows the op.
//   Declare    Optional: `static void Declare(const Arguments&, Declaration&)`.
//              It runs once, when the Dataset is built, and checks all that can
//              be checked without the input's fields.
//   Describe   Optional: `static std::string Describe(const Arguments&)`, for
//              a state's text other than the one that Visit() gives.
//   A constructor from `(const Arguments&, TransformSetup&)`. It runs as soon
//              as the input's fields are known, which after a callback is only
//              when rows arrive. It checks them, and changes them into its own.
//
// MakeTransform() in transform_op.h makes a Dataset of it.

#ifndef PIPELINE_ENGINE_TRANSFORM_H_
#define PIPELINE_ENGINE_TRANSFORM_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "src/base/random.h"
#include "src/engine/op.h"
#include "src/engine/worker_states.h"

namespace pipeline::internal {

class TransformOp;

// What the engine and later stages must know of a transform.
struct Declaration {
  const Op& input;
  // The input's, to be changed into its own.
  Roles& roles;
  // kSubset if it calls FilterRows(), and kOneToMany if it calls RepeatRows().
  RowMapping rows = RowMapping::kOneToOne;
  // One row can take milliseconds, and become megabytes.
  bool costly = false;
  // Remote workers take it, though it is not costly. They take those that are.
  bool worth_sending = false;
  // As in OpTraits::Workers.
  bool too_large_to_send = false;
  // As in OpTraits. A transform that calls RowKey() needs at least one.
  int random_draws = 0;
  // Whether the first good record of a pass supplies what the arguments leave
  // open, and if so, whether the output's fields depend on that.
  enum class Infers : uint8_t { kNothing, kSettings, kFields };
  Infers infers = Infers::kNothing;
  // The field that holds that record's bytes, or an ImageTransform's image.
  std::string field{};
  std::string to{};  // An ImageTransform's result, if that is a new field.
  // It needs only parts of those bytes, reads them as LazyBytes, and replaces
  // them.
  bool reads_parts = false;
  Upgrade upgrade{};
  // What it asks for in OpenArgs. Only for a transform that is kOneToOne.
  PackedFields marked_padding{};
  // By name: what its input calls a scalar field that it renames, or nothing
  // for one whose values it may change. A stage that chooses rows by any other
  // scalar may go ahead of it. See reorder/deferred_ops.h.
  std::map<std::string, std::optional<std::string>> scalar_sources{};
};

struct TransformSetup {
  // The input's fields, to be changed into the output's.
  Schema fields;
  const Roles& roles;  // The input's.
  // If it infers: the bytes to go by. The constructor throws if they are bad,
  // and is then given the next record's. Without any, the transform will see
  // only records that it refuses.
  std::optional<std::string_view> first_record{};
};

// What the engine lends to one call of Transform::Apply().
class TransformContext {
 public:
  // `start` is the input's position before the block. Only RepeatRows() needs
  // it.
  TransformContext(const TransformOp& op, Context& pass, int64_t epoch,
                   Position start = {});

  BufferPool& pool() const { return pass_->pool(); }
  // Stops when the pass is abandoned. ForEachRow() looks at it between rows, so
  // only a transform whose single rows take long needs it.
  std::stop_token stop_token() const { return pass_->stop_token(); }

  // A key for RandomBelow() that is fixed by the seed, the op, the epoch and
  // the row's address.
  uint64_t RowKey(uint64_t seed, const Address& address) const {
    return Hash({seed, key_, static_cast<uint64_t>(address.file), address.copy,
                 static_cast<uint64_t>(address.offset)});
  }

  // Calls `visit(row)` for each row that has not failed. If that throws an
  // Error, the row fails with it, and the other rows go on.
  template <typename Visit>
  void ForEachRow(Block& block, const Visit& visit) const {
    size_t faults = 0;
    for (size_t row = 0; row < block.rows(); ++row) {
      if (faults < block.faults.size() && block.faults[faults].row == row) {
        ++faults;
        continue;
      }
      if (costly_) ThrowIfStopped();
      try {
        visit(row);
      } catch (const Error& error) {
        MarkRowFailed(block, faults++, row, error);
      }
    }
  }

  // A State, made from `arguments` if need be, that no other thread uses during
  // this call and that later calls of the pass get again: a cache, a plan or
  // scratch memory. Which call gets which is chance, so the output must not
  // depend on it. A transform has one type of state.
  template <typename State>
  State& WorkerState(const auto&... arguments) {
    if (!state_) state_.emplace(pass_->worker_states(), op_);
    if (!state_->value())
      state_->value() = std::make_shared<State>(arguments...);
    return *static_cast<State*>(state_->value().get());
  }

  // Replaces row i by `counts[i]` views of it, which may be none. A failed row
  // stays one row. The transform then replaces the columns in which the copies
  // differ. Each copy gets an address and a position of its own, so a pass can
  // be resumed between them. Call it once.
  void RepeatRows(Block& block, std::span<const uint32_t> counts);
  // How many rows the block's first became, if RepeatRows() has been called.
  std::optional<uint32_t> first_count() const { return first_count_; }

 private:
  void ThrowIfStopped() const;
  void MarkRowFailed(Block& block, size_t index, size_t row,
                     const Error& error) const;

  const TransformOp* op_;
  Context* pass_;
  uint64_t key_;
  bool costly_;
  Position start_;
  std::optional<uint32_t> first_count_;
  std::optional<WorkerStates::Lease> state_;
};

// Immutable once it is made, since many tasks call it at once.
class Transform {
 public:
  // A family of transforms that fuse more closely has an op of its own.
  using OpClass = TransformOp;

  virtual ~Transform() = default;

  // Changes the block's columns into those of fields(). The block keeps the
  // input's schema until this returns. An exception fails every row.
  virtual void Apply(Block& block, TransformContext& context) const = 0;
  // Whether Apply() can be given columns that have deferred work.
  virtual bool AcceptsDeferred() const { return false; }
  // Whether it only defers work, and can refuse no row. Then a stage that
  // groups rows by their lengths may do so first.
  virtual bool IsDeferrable() const { return false; }

  // The output's. Not for the constructor, which decides them.
  const Schema& fields() const { return *schema_; }
  const SchemaPtr& schema() const { return schema_; }

 private:
  friend class TransformOp;

  SchemaPtr schema_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_TRANSFORM_H_
