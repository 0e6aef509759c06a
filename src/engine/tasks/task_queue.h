// A queue of tasks for many threads. It is first in, first out, but for tasks
// that are pushed or popped at the same moment. Consecutive tasks go to
// different shards, so threads seldom want the same lock. Thread-safe.

#ifndef PIPELINE_ENGINE_TASKS_TASK_QUEUE_H_
#define PIPELINE_ENGINE_TASKS_TASK_QUEUE_H_

#include <atomic>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <utility>
#include <vector>

namespace pipeline::internal {

class TaskQueue {
 public:
  using Task = std::function<void()>;

  explicit TaskQueue(size_t shards) : shards_(shards) {}

  bool empty() const { return unclaimed_ == 0; }

  void Push(Task task) {
    Shard& shard = shards_[pushed_++ % shards_.size()];
    {
      const std::lock_guard lock(shard.mutex);
      shard.tasks.push_back(std::move(task));
    }
    ++unclaimed_;
  }

  // Null if there is no task.
  Task Pop() {
    for (size_t count = unclaimed_;;) {
      if (count == 0) return nullptr;
      if (unclaimed_.compare_exchange_weak(count, count - 1)) break;
    }
    // The claim vouches for a task in some shard. That is the next one, unless
    // pushes have overtaken each other.
    for (size_t turn = popped_++;; ++turn) {
      Shard& shard = shards_[turn % shards_.size()];
      const std::lock_guard lock(shard.mutex);
      if (shard.tasks.empty()) continue;
      Task task = std::move(shard.tasks.front());
      shard.tasks.pop_front();
      return task;
    }
  }

 private:
  struct alignas(64) Shard {  // No two share a cache line.
    std::mutex mutex;
    std::deque<Task> tasks;
  };

  std::vector<Shard> shards_;
  std::atomic<size_t> pushed_ = 0;
  std::atomic<size_t> popped_ = 0;
  std::atomic<size_t> unclaimed_ = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_TASKS_TASK_QUEUE_H_
