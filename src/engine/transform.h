// Ops that work on each record by itself. A run of them is fused into one task
// per block, so that the data stays in the cache.

#ifndef PIPELINE_ENGINE_TRANSFORM_H_
#define PIPELINE_ENGINE_TRANSFORM_H_

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "src/base/random.h"
#include "src/engine/op.h"
#include "src/engine/per_schema.h"

namespace pipeline::internal {

// What a step is lent.
struct StepContext {
  BufferPool& pool;
  uint64_t key = 0;  // Of the op and the epoch.

  // For a random step: a key for RandomBelow(), fixed by the row's address.
  uint64_t RowKey(uint64_t seed, const Address& address) const {
    return Hash({seed, key, static_cast<uint64_t>(address.file), address.copy,
                 static_cast<uint64_t>(address.offset)});
  }
};

// Does the work that is pending on the block's columns.
void MaterializeColumns(Block& block, BufferPool& pool);

// Goes through rows on behalf of an op.
class RowVisitor {
 protected:
  explicit RowVisitor(OpInfo op) : op_(std::move(op)) {}

  // Calls `visit(row)` for each live row. One that throws becomes a tombstone.
  template <typename Visit>
  void ForEachRow(Block& block, const Visit& visit) const {
    size_t faults = 0;
    for (size_t row = 0; row < block.rows(); ++row) {
      if (faults < block.faults.size() && block.faults[faults].row == row) {
        ++faults;
        continue;
      }
      try {
        visit(row);
      } catch (const Error& error) {
        MarkRowFailed(block, faults++, row, error);
      }
    }
  }

 private:
  void MarkRowFailed(Block& block, size_t index, size_t row,
                     const Error& error) const;

  OpInfo op_;
};

// What a transform does to rows that have certain fields.
class Step : protected RowVisitor {
 public:
  virtual ~Step() = default;

  // Replaces the block's columns with those of schema(). Called from tasks.
  virtual void Apply(Block& block, const StepContext& context) const = 0;
  // Whether Apply() can be given columns that have pending work.
  virtual bool TakesPending() const { return false; }
  // Whether it leaves its work pending, and can refuse no row. Then a stage
  // that groups rows by their lengths may do so first.
  virtual bool IsDeferrable() const { return false; }
  const SchemaPtr& schema() const { return schema_; }

 protected:
  explicit Step(OpInfo op) : RowVisitor(std::move(op)) {}

  void SetSchema(Schema schema) { schema_ = MakeSchema(std::move(schema)); }

 private:
  SchemaPtr schema_;
};

// It keeps every row in its place, and so has no state.
class Transform : public RowOp {
 public:
  using Bind =
      std::function<std::shared_ptr<const Step>(const OpInfo&, const Schema&)>;

  struct Spec {
    // Gives Arguments(), and throws if they could fit no fields.
    std::function<std::string(const OpInfo&)> describe;
    Bind bind;
    int draws = 0;  // For the traits. A step that calls RowKey() needs some.
    // If set, changes the input's roles into its own. It may throw too.
    std::function<void(Roles&)> annotate{};
    Upgrade upgrade{};
  };

  Transform(OpInfo info, OpPtr input, Spec spec);

  // Takes rows of feeder(). May leave work pending.
  virtual void Apply(Block& block, BufferPool& pool, int64_t epoch) const;
  // Its input, unless it also does the work of the transforms just before it.
  virtual const Op& feeder() const { return input(); }
  // Whether one row can take milliseconds, and become megabytes.
  virtual bool IsCostly() const { return false; }
  bool IsDeferrable() const {
    return steps_.known() != nullptr && steps_.known()->IsDeferrable();
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::string Arguments() const override { return arguments_; }
  Upgrade SinceVersion1() const override { return upgrade_; }

 protected:
  std::shared_ptr<const Step> StepFor(const SchemaPtr& fields) const {
    return steps_.For(fields);
  }
  StepContext ContextFor(BufferPool& pool, int64_t epoch) const {
    return {pool, Hash({ordinal_, static_cast<uint64_t>(epoch)})};
  }

 private:
  Upgrade upgrade_;
  uint64_t ordinal_;
  std::string arguments_;
  PerSchema<Step> steps_;
};

class CostlyTransform : public Transform {
 public:
  using Transform::Transform;

  bool IsCostly() const override { return true; }
};

// For a step that is an `S(op, input_schema, args...)`, and whose arguments are
// `S::Describe(op, args...)`. If it has `S::UpdateRoles(roles, args...)`, that
// says what it does to the roles. It may have Op's SinceVersion1() too. The
// result must not outlive `args`.
template <typename S, typename... Args>
Transform::Spec SpecOf(const Args&... args) {
  Transform::Spec spec = {
      [&](const OpInfo& op) { return S::Describe(op, args...); },
      [args...](const OpInfo& op, const Schema& schema) {
        return std::make_shared<const S>(op, schema, args...);
      }};
  if constexpr (requires(Roles & roles) { S::UpdateRoles(roles, args...); })
    spec.annotate = [&](Roles& roles) { S::UpdateRoles(roles, args...); };
  if constexpr (requires { S::SinceVersion1(); })
    spec.upgrade = S::SinceVersion1();
  return spec;
}

template <typename S, typename T = Transform, typename... Args>
Dataset MakeTransform(std::string type, const Location& at, const OpPtr& input,
                      const Args&... args) {
  return MakeDataset<T>(std::move(type), at, input, SpecOf<S>(args...));
}

// The transforms that end at an op, perhaps none.
class TransformChain {
 public:
  // A batch's task leaves out the costly ones, and all before them: they would
  // keep one core at work on a batch while the others wait.
  enum class Reach : uint8_t { kAll, kCheap, kDeferrable };

  explicit TransformChain(const Op& last, Reach reach = Reach::kAll);

  bool IsCostly() const;

  // The op that feeds the first of them.
  const Op& input() const { return *input_; }
  bool empty() const { return transforms_.empty(); }
  void Apply(Block& block, BufferPool& pool, int64_t epoch) const;
  // For a caller that fills a batch, and does the pending work then.
  void ApplyLazily(Block& block, BufferPool& pool, int64_t epoch) const;

 private:
  const Op* input_;
  std::vector<const Transform*> transforms_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_TRANSFORM_H_
