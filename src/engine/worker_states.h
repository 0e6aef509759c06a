// The objects that a pass's transforms keep from one task to the next. An op
// has as many as it ever ran tasks at once. Thread-safe.

#ifndef PIPELINE_ENGINE_WORKER_STATES_H_
#define PIPELINE_ENGINE_WORKER_STATES_H_

#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace pipeline::internal {

class WorkerStates {
  using States = std::multimap<const void*, std::shared_ptr<void>>;

 public:
  // One of the op's states, which is null if it is new. It goes back when the
  // lease ends, which needs no memory and so cannot fail.
  class Lease {
   public:
    Lease(WorkerStates& states, const void* op) : states_(&states) {
      const std::lock_guard lock(states.mutex_);
      if (!states.idle_.contains(op)) states.idle_.emplace(op, nullptr);
      node_ = states.idle_.extract(op);
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      const std::lock_guard lock(states_->mutex_);
      states_->idle_.insert(std::move(node_));
    }

    std::shared_ptr<void>& value() { return node_.mapped(); }

   private:
    WorkerStates* states_;
    States::node_type node_;
  };

 private:
  std::mutex mutex_;
  States idle_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_WORKER_STATES_H_
