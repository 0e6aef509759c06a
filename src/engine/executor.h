// Extensions of the public Executor interface.

#ifndef PIPELINE_ENGINE_EXECUTOR_H_
#define PIPELINE_ENGINE_EXECUTOR_H_

#include <functional>

#include "pipeline/executor.h"

namespace pipeline::internal {

// As Submit(), but ahead of the tasks that wait, if the executor allows that.
void SubmitFirst(Executor& executor, std::function<void()> task);

// Wraps an executor for a task that hands parts of its work to other threads.
// The time of those parts is charged to the op that submits them.
class HelpingExecutor final : public Executor {
 public:
  explicit HelpingExecutor(Executor& executor) : executor_(&executor) {}

  int concurrency() const override { return executor_->concurrency(); }
  void Submit(std::function<void()> task) override;
  bool RunOne() override { return executor_->RunOne(); }

 private:
  Executor* executor_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_EXECUTOR_H_
