// The base of stages whose blocks are made by tasks. The driver plans the tasks
// in order, and their results come out in that order.

#ifndef PIPELINE_ENGINE_TASK_STAGE_H_
#define PIPELINE_ENGINE_TASK_STAGE_H_

#include <cstddef>
#include <functional>
#include <optional>

#include "src/engine/lookahead.h"
#include "src/engine/op.h"

namespace pipeline::internal {

class TaskStage : public Stage {
 public:
  BlockPtr Next() final;
  bool done() const final { return exhausted() && lookahead_.size() == 0; }

 protected:
  // If `threads` is given, the tasks may block, and get that many threads of
  // their own.
  explicit TaskStage(const OpenArgs& args, int threads = 0);

  // Returns the next task, or an empty function if its input is not ready.
  virtual std::function<Block()> PlanTask() = 0;
  // Called on every poll, even if there is no room for a task, so that the
  // stage can keep its input working.
  virtual void Gather() {}
  // Whether it will plan no more tasks.
  virtual bool exhausted() const = 0;

  // Call this from PlanTask() if the task is too small to be worth launching.
  // The driver then runs it.
  void RunAtOnce() { at_once_ = true; }

  // For a stage whose rows are costly. Its results may then take an eighth of
  // the budget, however full that is. Otherwise a few large batches would leave
  // all cores but one idle.
  void ReserveRoom();
  // For such a stage: how many of the block's rows should make a task.
  size_t RowsPerTask(const Block& input) const;

  Context& context() const { return *context_; }
  const Budget& budget() const { return lookahead_.budget(); }
  // The limit on tasks ahead, unless it has reserved room.
  size_t depth() const { return depth_; }
  int64_t epoch() const { return epoch_; }
  size_t tasks_ahead() const { return lookahead_.size(); }

 private:
  bool HasRoom(size_t bytes) const;
  // `awaited` is whether downstream is waiting for a block.
  void Refill(bool awaited);

  Context* context_;
  int64_t epoch_;
  size_t depth_;
  bool failed_ = false;
  bool at_once_ = false;
  Lookahead lookahead_;
  std::optional<size_t> result_bytes_;  // Of the latest result.
  size_t result_rows_ = 0;
  size_t reserved_bytes_ = 0;
  size_t task_bytes_ = 0;  // What RowsPerTask() aims at.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_TASK_STAGE_H_
