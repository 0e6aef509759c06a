// Ops that work on each record by itself. A run of them is fused into one task
// per block, so that the data stays in the cache.

#ifndef PIPELINE_RUNTIME_TRANSFORM_H_
#define PIPELINE_RUNTIME_TRANSFORM_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "src/runtime/lookahead.h"
#include "src/runtime/op.h"

namespace pipeline::internal {

// It keeps every row in its place, and so has no state.
class Transform : public Op {
 public:
  // Replaces the block's columns with those of schema(). Called from tasks.
  virtual void Apply(Block& block, BufferPool& pool) const = 0;

  std::unique_ptr<Stage> Open(const OpenArgs& args) const final;

 protected:
  using Op::Op;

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
        Bury(block, faults++, row, error);
      }
    }
  }

 private:
  void Bury(Block& block, size_t index, size_t row, const Error& error) const;
};

// The transforms that end at an op, perhaps none.
class TransformChain {
 public:
  explicit TransformChain(const Op& last);

  // The op that feeds the first of them.
  const Op& input() const { return *input_; }
  void Apply(Block& block, BufferPool& pool) const;

 private:
  const Op* input_;
  std::vector<const Transform*> transforms_;
};

// A stage whose blocks are made by tasks that it plans in order.
class TaskStage : public Stage {
 public:
  BlockPtr Next() final;
  bool done() const final { return exhausted() && lookahead_.size() == 0; }

 protected:
  explicit TaskStage(Context& context)
      : context_(&context), lookahead_(context, Budget::Share::kResults) {}

  // The next task, or an empty function if its input is not there.
  virtual std::function<Block()> PlanTask() = 0;
  // Whether it will plan no more.
  virtual bool exhausted() const = 0;

  Context& context() const { return *context_; }

 private:
  void Refill();

  Context* context_;
  Lookahead lookahead_;
  std::optional<size_t> result_bytes_;  // The latest one's.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_RUNTIME_TRANSFORM_H_
