// Stages whose blocks are made by tasks, which they plan in order.

#ifndef PIPELINE_RUNTIME_TASK_STAGE_H_
#define PIPELINE_RUNTIME_TASK_STAGE_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "src/runtime/lookahead.h"
#include "src/runtime/op.h"

namespace pipeline::internal {

class TaskStage : public Stage {
 public:
  BlockPtr Next() final;
  bool done() const final { return exhausted() && lookahead_.size() == 0; }

 protected:
  // With `threads`, the tasks may block, and run on that many of their own.
  explicit TaskStage(const OpenArgs& args, int threads = 0);

  // The next task, or an empty function if its input is not there.
  virtual std::function<Block()> PlanTask() = 0;
  // Whether it will plan no more.
  virtual bool exhausted() const = 0;

  Context& context() const { return *context_; }
  int64_t epoch() const { return epoch_; }
  size_t tasks_ahead() const { return lookahead_.size(); }

 private:
  void Refill();

  Context* context_;
  int64_t epoch_;
  size_t depth_;
  bool failed_ = false;
  Lookahead lookahead_;
  std::optional<size_t> result_bytes_;  // The latest one's.
};

// A task per block, which runs the transforms that end at `last`, and then
// `finish` if that is not empty.
std::unique_ptr<Stage> OpenFused(const Op& last, const OpenArgs& args,
                                 std::function<void(Block&)> finish);

}  // namespace pipeline::internal

#endif  // PIPELINE_RUNTIME_TASK_STAGE_H_
