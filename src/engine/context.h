// What the stages of one pass share: threads, memory, counters and the signal
// to stop.
//
// The driver is the one thread that polls the stages. Methods marked "for the
// driver" may only be called by it, and the others by any thread.

#ifndef PIPELINE_ENGINE_CONTEXT_H_
#define PIPELINE_ENGINE_CONTEXT_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <stop_token>
#include <string>
#include <thread>
#include <typeindex>
#include <utility>
#include <vector>

#include "pipeline/executor.h"
#include "pipeline/loader.h"
#include "src/data/buffer_pool.h"
#include "src/engine/budget.h"
#include "src/engine/executor.h"
#include "src/engine/undelivered_records.h"
#include "src/engine/worker_states.h"
#include "src/metrics/cpu_time_tracker.h"

namespace pipeline::internal {

class Backend;
class Op;
class Placement;

// Where a Loader's output goes, if that is a GPU.
struct DeviceTarget {
  std::shared_ptr<Backend> backend;
  // The op that makes the values which are handed out. No later op reads them.
  const Op* producer;
};

struct Counters {
  std::atomic<int64_t> records_read = 0;
  std::atomic<int64_t> records_dropped = 0;
  std::atomic<int64_t> bytes_read = 0;
  std::atomic<int64_t> files_completed = 0;
};

// Collects a Loader's warnings until the consumer's thread takes them.
// Thread-safe.
class Warnings {
 public:
  // Only the first about each `topic` counts.
  void Add(std::string topic, std::string message) {
    const std::lock_guard lock(mutex_);
    if (!topics_.insert(std::move(topic)).second) return;
    pending_.push_back(std::move(message));
    any_ = true;
  }

  std::vector<std::string> Take() {
    if (!any_) return {};
    const std::lock_guard lock(mutex_);
    any_ = false;
    return std::exchange(pending_, {});
  }

 private:
  std::mutex mutex_;
  std::set<std::string> topics_;
  std::vector<std::string> pending_;
  std::atomic<bool> any_ = false;
};

// What the Loader owns, and keeps from one pass to the next.
struct LoaderResources {
  std::shared_ptr<Executor> executor;
  Budget budget;
  std::shared_ptr<Profile> profile;
  std::optional<DeviceTarget> device;
  std::shared_ptr<const Placement> placement{};  // Null without workers.
  HelpingExecutor helpers{*executor};
  std::shared_ptr<BufferPool> pool =
      std::make_shared<BufferPool>(budget.limit());
  Counters counters{};
  Warnings warnings{};
  // Positive if recent reads had to wait for a disk.
  std::atomic<int> cold_reads = 0;
};

// A Pass owns it, and it outlives all of that pass's stages and tasks.
class Context {
 public:
  explicit Context(LoaderResources& resources) : resources_(&resources) {}

  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  size_t threads() const { return resources_->executor->concurrency(); }
  // The whole budget. A stage should use OpenArgs::budget() instead.
  const Budget& budget() const { return resources_->budget; }
  BufferPool& pool() const { return *resources_->pool; }
  // For a task that spreads its work over other threads.
  Executor& executor() const { return resources_->helpers; }
  Profile& profile() const { return *resources_->profile; }
  const std::optional<DeviceTarget>& device() const {
    return resources_->device;
  }
  const Placement* placement() const { return resources_->placement.get(); }
  Counters& counters() const { return resources_->counters; }
  Warnings& warnings() const { return resources_->warnings; }
  UndeliveredRecords& undelivered() { return undelivered_; }
  WorkerStates& worker_states() { return worker_states_; }

  std::atomic<int>& cold_reads() const { return resources_->cold_reads; }

  // For the driver: the pass's one T, which the first caller creates. Sources
  // share threads and limits this way.
  template <typename T>
  std::shared_ptr<T> Shared() {
    std::shared_ptr<void>& shared = shared_[typeid(T)];
    if (!shared) shared = std::make_shared<T>();
    return std::static_pointer_cast<T>(shared);
  }
  // For the driver: `count` threads for a stage whose tasks may block. Once
  // many stages have asked for that count, later ones share the earlier ones'
  // threads.
  std::shared_ptr<Executor> BlockingThreads(int count);

  // For the driver: runs the task on `executor`, or else on the Loader's,
  // unless the pass stops first. The task's end wakes the driver, and its time
  // is charged to the op whose stage is being polled. If `first`, it may
  // overtake waiting tasks.
  void Launch(std::function<void()> task, Executor* executor = nullptr,
              bool first = false);
  // For the driver: destroys a stage once the tasks launched so far have ended.
  void Retire(std::shared_ptr<void> stage) noexcept;
  // For the driver, in a catch block: stops the pass because of an exception
  // that no block can carry.
  void Abort() noexcept;
  const std::exception_ptr& aborted_by() const { return aborted_by_; }

  // Counts the tasks that have ended and the calls of Wake(). The driver reads
  // it before it polls, and passes it to HelpOrSleep() afterwards.
  uint64_t events() const { return events_.load(std::memory_order_acquire); }
  void Wake();
  // Runs a task, or else sleeps until events() is no longer `seen`.
  void HelpOrSleep(uint64_t seen);
  // For the driver. HelpOrSleep() may put it on a long task. Meanwhile a worker
  // calls `poll` in its place, if it runs short of tasks or has finished one
  // that was launched `first`. That worker then counts as the driver. `poll`
  // must not throw.
  void AllowSubstitutes(std::function<void()> poll);

  // For the driver, which begins a round each time it polls the chain of
  // stages.
  void BeginPollRound() { ++poll_round_; }
  uint64_t poll_round() const { return poll_round_; }

  // Whether the consumer is so slow that few tasks need be ahead of it.
  bool relaxed() const { return relaxed_.load(std::memory_order_relaxed); }
  void set_relaxed(bool relaxed) {
    relaxed_.store(relaxed, std::memory_order_relaxed);
  }

  void Stop();
  bool stopped() const { return stopped_.load(std::memory_order_relaxed); }
  // For tasks that wait for storage.
  std::stop_token stop_token() const { return stop_source_.get_token(); }
  // After Stop(): returns when no task is left.
  void Drain();

  // Records a skipped record, and returns how many there are now.
  size_t NoteSkipped(Skipped skipped);
  std::vector<Skipped> skipped(size_t max);

 private:
  enum class DriverRole : uint8_t { kDriver, kEmpty, kSubstitute };

  // A launched task. Only the driver adds and removes these.
  struct Launched {
    std::function<void()> work;
    uint64_t number = 0;  // In launch order.
    OpMeter* meter = nullptr;
    bool pooled = false;  // It runs on the Loader's executor.
    bool first = false;
    std::atomic<bool> ended = false;
  };

  void Run(Launched& task);
  // Ends a task. If `urgent` and the driver is away, this thread polls for it.
  void Finish(Launched& task, bool urgent);
  // Sleeps until `awake()`. Whoever makes that true calls NotifySleepers().
  void SleepUntil(const std::function<bool()>& awake);
  void NotifySleepers();
  // Gives up the driver's role, and runs tasks until it can have it back. False
  // if there was no task.
  bool HelpUnattended();
  // Adds a task to `tasks_`, in the place of an ended one if it can.
  Launched& AddTask();
  // The number of the oldest task that has not ended, or of the next one.
  uint64_t OldestUnfinished();
  void DestroyRetired();

  LoaderResources* resources_;
  UndeliveredRecords undelivered_;
  WorkerStates worker_states_;
  std::map<std::type_index, std::shared_ptr<void>> shared_;
  // By their number of threads. The one handed out last is at the back.
  std::map<int, std::deque<std::weak_ptr<Executor>>> blocking_threads_;
  std::mutex mutex_;  // For sleeping, and for `skipped_`.
  std::condition_variable woken_;
  std::atomic<int> sleepers_ = 0;
  std::atomic<uint64_t> events_ = 0;
  uint64_t launched_ = 0;
  std::list<Launched> tasks_;  // In launch order. Some may have ended.
  size_t sweep_at_ = 0;  // The size at which all the ended ones are removed.
  std::atomic<size_t> in_use_ = 0;  // By tasks that have not left Finish().
  std::deque<std::pair<uint64_t, std::shared_ptr<void>>> retired_;
  std::vector<Skipped> skipped_;
  std::exception_ptr aborted_by_;
  std::atomic<bool> stopped_ = false;
  std::stop_source stop_source_;
  std::atomic<bool> relaxed_ = false;

  std::function<void()> poll_;
  uint64_t poll_round_ = 0;
  std::thread::id driver_;
  std::atomic<DriverRole> role_ = DriverRole::kDriver;
  std::atomic<size_t> waiting_ = 0;  // Tasks in the Loader's executor.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_CONTEXT_H_
