// Fills the rows of a large batch on several threads.

#ifndef PIPELINE_KERNELS_PARALLEL_H_
#define PIPELINE_KERNELS_PARALLEL_H_

#include <cstddef>
#include <functional>

#include "pipeline/executor.h"

namespace pipeline::internal {

using PartFunction = std::function<void(size_t begin, size_t end)>;

// Below this, waking a thread costs more than it saves.
inline constexpr size_t kMinParallelBytes = size_t{6} << 20;

void RunPartsInParallel(Executor& executor, size_t rows, size_t bytes,
                        const PartFunction& work);

// Calls `work(begin, end)` on ranges that cover the rows. The calling thread
// does those that no idle thread takes, so a task may call this safely.
template <typename Work>
void ForEachPart(Executor* executor, size_t rows, size_t bytes,
                 const Work& work) {
  if (executor == nullptr || bytes < kMinParallelBytes) return work(0, rows);
  RunPartsInParallel(*executor, rows, bytes, work);
}

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_PARALLEL_H_
