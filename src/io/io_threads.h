// Threads for blocking calls to storage, and ways to wait for their results.
//
// They are not among a Loader's threads. A source of local files, unless it is
// shuffled globally, moves its reads to them while it finds that they wait for
// the disk.

#ifndef PIPELINE_IO_IO_THREADS_H_
#define PIPELINE_IO_IO_THREADS_H_

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <utility>

#include "src/base/system/process.h"
#include "src/base/task_host.h"

namespace pipeline::internal {

using SteadyTime = std::chrono::steady_clock::time_point;

inline SteadyTime::duration SteadySeconds(double seconds) {
  return std::chrono::duration_cast<SteadyTime::duration>(
      std::chrono::duration<double>(seconds));
}

// The process's one T. It is never destroyed, since threads may outlast main(),
// and a forked child, which lacks those threads, gets a new one.
template <typename T>
T& PerProcess() {
  static constinit T* instance = nullptr;
  static constinit uint32_t generation = 0;
  const std::lock_guard lock(ProcessMutex());
  if (instance == nullptr || generation != ForkGeneration()) {
    instance = new T;
    generation = ForkGeneration();
  }
  return *instance;
}

// Starts `task`, which must not throw, at once: on a new thread if none is
// idle. So the callers bound the number of threads. If this throws, the task
// never runs.
void RunOnIoThread(std::function<void()> task);

// Waits until `ready`, or returns false at `deadline`. Throws Cancelled after
// `stop`, and whatever the interrupt check throws.
bool WaitForStorage(std::condition_variable_any& changed,
                    std::unique_lock<std::mutex>& lock,
                    const std::stop_token& stop,
                    const std::function<bool()>& ready,
                    SteadyTime deadline = SteadyTime::max());

// How often WaitForStorage() has thrown on this thread.
uint64_t AbandonedWaits();

// Makes this thread's waits for storage give up after `stop`.
class StopScope final : private TaskHost {
 public:
  explicit StopScope(std::stop_token stop) : stop_(std::move(stop)) {}

 private:
  void BeginWait() override {}
  void EndWait() override {}
  std::stop_token stop_token() const override { return stop_; }

  std::stop_token stop_;
  HostScope scope_{*this};
};

// Lets threads wait for work that another thread does. Thread-safe.
class Completion {
 public:
  void Finish(std::exception_ptr error);
  // Rethrows the error. It gives up when the TaskHost of this thread does.
  void Wait();

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool done_ = false;
  std::exception_ptr error_;
};

// For an error that several threads wait for. Each gets its own, since it may
// add to it. Also, ThreadSanitizer cannot see libstdc++ count the references to
// a shared one, and would take its end for a race.
[[noreturn]] void ThrowCopyOf(const std::exception_ptr& shared);

// Calls `work` with 0 to count - 1 on up to `width` threads, and rethrows the
// error of the lowest index that failed. An interrupt leaves calls running, so
// `work` must own what it uses.
void RunAllOnIoThreads(
    size_t count, size_t width,
    std::function<void(size_t, const std::stop_token&)> work);

}  // namespace pipeline::internal

#endif  // PIPELINE_IO_IO_THREADS_H_
