// The object behind a Coordinator: its runners, and how they end.

#ifndef PIPELINE_QUEUES_RUNNERS_COORDINATOR_H_
#define PIPELINE_QUEUES_RUNNERS_COORDINATOR_H_

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <stop_token>
#include <vector>

#include "src/base/system/process.h"
#include "src/queues/blocking.h"
#include "src/queues/runners/feed.h"
#include "src/queues/runners/fifo_scheduler.h"

namespace pipeline::internal {

// A QueueRunner that has started.
struct Runner {
  std::shared_ptr<QueueResource> queue;
  std::vector<std::shared_ptr<QueueResource>> inputs;
  // Tells the producers to make no more elements.
  std::stop_source stop;
  // The coordinator's mutex guards these.
  size_t producers = 0;
  std::exception_ptr error;
};

// Thread-safe.
class CoordinatorImpl : public std::enable_shared_from_this<CoordinatorImpl> {
 public:
  explicit CoordinatorImpl(std::shared_ptr<Executor> executor);

  void Start(std::shared_ptr<QueueResource> queue,
             std::vector<std::unique_ptr<Feed>>& feeds);
  void RequestStop(std::exception_ptr error);
  // False if `wait` gives up first.
  bool WaitForStop(const Wait& wait);
  void Join(const Wait& wait);
  // Stops, joins, and ends the threads.
  void Shutdown();
  // Keeps it alive for ever, where Shutdown() could not join the threads.
  void Leak() { self_ = shared_from_this(); }

  std::stop_token stop_token() const { return stop_.get_token(); }
  bool inherited() const { return generation_ != ForkGeneration(); }
  // Whether this thread is running one of this coordinator's producers.
  bool IsCaller() const;

  // For the producers.
  FifoScheduler& scheduler() { return *scheduler_; }
  void OnError(Runner& runner, const std::exception_ptr& error);
  void OnEnd(const std::shared_ptr<Runner>& runner);

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Runners = std::vector<std::shared_ptr<Runner>>;

  bool ReadsFailedQueue(const Runner& runner) const;
  Runners NotFedBy(const Runner& failed) const;
  // Unlocks, signals the stop, and closes these runners' queues.
  void Halt(Lock& lock, const Runners& runners);
  template <typename Condition>
  bool WaitUntil(Lock& lock, const Waiter& waiter, const Condition& condition);

  const std::shared_ptr<FifoScheduler> scheduler_;
  const uint32_t generation_ = ForkGeneration();
  std::stop_source stop_;
  std::shared_ptr<CoordinatorImpl> self_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  Runners runners_;  // Until they have closed their queues.
  bool stopping_ = false;
  bool halted_ = false;  // All runners were told to stop.
  std::exception_ptr error_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_QUEUES_RUNNERS_COORDINATOR_H_
