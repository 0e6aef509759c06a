// What the library's own executors can do beyond the public interface.

#ifndef PIPELINE_ENGINE_EXECUTOR_H_
#define PIPELINE_ENGINE_EXECUTOR_H_

#include <functional>

#include "pipeline/executor.h"

namespace pipeline::internal {

// As Submit(), but ahead of the tasks that wait, if the executor allows that.
void SubmitFirst(Executor& executor, std::function<void()> task);

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_EXECUTOR_H_
