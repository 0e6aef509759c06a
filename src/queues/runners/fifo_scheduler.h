// Runs tasks in turns, first come first served, on an executor's threads and on
// its own. It has one thread of its own, so that there is progress even if the
// executor has no worker to spare, and one more for each task that is blocked.

#ifndef PIPELINE_QUEUES_RUNNERS_FIFO_SCHEDULER_H_
#define PIPELINE_QUEUES_RUNNERS_FIFO_SCHEDULER_H_

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "pipeline/executor.h"

namespace pipeline::internal {

// Thread-safe.
class FifoScheduler : public std::enable_shared_from_this<FifoScheduler> {
 public:
  class Task {
   public:
    virtual ~Task() = default;
    // True asks for another turn, after the others have had theirs.
    virtual bool TakeTurn() noexcept = 0;
  };

  explicit FifoScheduler(std::shared_ptr<Executor> executor);

  // Must precede the first Post().
  void Open();
  void Post(std::shared_ptr<Task> task);
  // A task calls these around a wait.
  void BeginWait();
  void EndWait();
  // Joins the threads and lets go of the executor, once all tasks have ended.
  void Close();

 private:
  using Lock = std::unique_lock<std::mutex>;

  void AddThreads(size_t count);
  void WorkOnOwnThread();
  void WorkOnExecutor();
  void RunFront(Lock& lock);
  bool OwnThreadMayStart() const { return own_busy_ <= waiting_; }
  // Finds threads for the ready tasks. It may unlock meanwhile.
  void Dispatch(Lock& lock);

  std::shared_ptr<Executor> executor_;
  const size_t max_submitted_;

  std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable submit_returned_;
  std::deque<std::shared_ptr<Task>> ready_;
  std::vector<std::thread> threads_;
  size_t own_busy_ = 0;
  size_t waiting_ = 0;
  size_t submitted_ = 0;   // Turns handed to the executor that have not ended,
  size_t unstarted_ = 0;   // and those of them that have not begun.
  size_t submitting_ = 0;  // Threads inside Submit().
  bool closed_ = false;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_QUEUES_RUNNERS_FIFO_SCHEDULER_H_
