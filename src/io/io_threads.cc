#include "src/io/io_threads.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <thread>
#include <vector>

#include "pipeline/file_system.h"
#include "src/base/fail.h"
#include "src/base/task_host.h"

namespace pipeline {
namespace internal {
namespace {

constinit std::atomic<void (*)()> interrupt_check = nullptr;

constinit thread_local uint64_t abandoned_waits = 0;

// Wakes the thread that fell idle last. If all took turns, a trickle of tasks
// would keep alive as many as a burst once needed.
class IoThreads {
 public:
  void Run(std::function<void()> task) {
    std::unique_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    if (tasks_.size() <= idle_) {
      if (sleepers_)
        std::exchange(sleepers_, sleepers_->next)->wake.notify_one();
      return;
    }
    ++idle_;
    lock.unlock();
    try {
      StartingThread([this] { std::thread([this] { Serve(); }).detach(); });
    } catch (const std::exception&) {
      // The process may have no more threads. This is slow, but cannot hang.
      lock.lock();
      --idle_;
      if (tasks_.size() > idle_) RunFront(lock);
    }
  }

 private:
  struct Sleeper {
    Sleeper* next;
    std::condition_variable wake{};
  };

  void RunFront(std::unique_lock<std::mutex>& lock) {
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    task = nullptr;
    lock.lock();
  }

  // Returns false if no task came for a long time.
  bool AwaitTask(std::unique_lock<std::mutex>& lock) {
    const auto end =
        std::chrono::steady_clock::now() + std::chrono::seconds(10);
    while (tasks_.empty() && std::chrono::steady_clock::now() < end) {
      Sleeper self = {sleepers_};
      sleepers_ = &self;
      self.wake.wait_until(lock, end);
      for (Sleeper** link = &sleepers_; *link; link = &(*link)->next) {
        if (*link != &self) continue;
        *link = self.next;
        break;
      }
    }
    return !tasks_.empty();
  }

  void Serve() {
    pthread_setname_np(pthread_self(), "infeed-io");
    std::unique_lock lock(mutex_);
    while (AwaitTask(lock)) {
      --idle_;
      RunFront(lock);
      ++idle_;
    }
    --idle_;
  }

  std::mutex mutex_;
  // A stack, whose nodes are their threads' locals.
  Sleeper* sleepers_ = nullptr;
  std::deque<std::function<void()>> tasks_;
  size_t idle_ = 0;
};

struct SharedLoop {
  void Work() {
    std::unique_lock lock(mutex);
    while (next < end && !stop.stop_requested()) {
      const size_t index = next++;
      running.push_back(index);
      lock.unlock();
      std::exception_ptr failure;
      try {
        work(index, stop.get_token());
      } catch (...) {
        failure = std::current_exception();
      }
      lock.lock();
      std::erase(running, index);
      if (failure && index < end) {
        end = index;
        error = std::move(failure);
      }
      // Calls after one that failed are not waited for.
      if (next >= end && (running.empty() || running.front() >= end)) {
        completion.Finish(nullptr);
      }
    }
  }

  std::function<void(size_t, const std::stop_token&)> work;
  std::mutex mutex;
  size_t next = 0;
  size_t end = 0;
  std::vector<size_t> running;  // It has room for all, so Work() cannot throw.
  std::exception_ptr error;
  std::stop_source stop;
  Completion completion;
};

}  // namespace

void RunOnIoThread(std::function<void()> task) {
  PerProcess<IoThreads>().Run(std::move(task));
}

bool WaitForStorage(std::condition_variable_any& changed,
                    std::unique_lock<std::mutex>& lock,
                    const std::stop_token& stop,
                    const std::function<bool()>& ready, SteadyTime deadline) {
  constexpr std::chrono::milliseconds kTick(100);
  while (true) {
    const SteadyTime tick =
        std::min(deadline, std::chrono::steady_clock::now() + kTick);
    if (changed.wait_until(lock, stop, tick, std::cref(ready))) return true;
    ++abandoned_waits;
    if (stop.stop_requested()) Fail(Code::kCancelled, "Reading was stopped.");
    if (const auto check = interrupt_check.load()) {
      lock.unlock();
      check();
      lock.lock();
    }
    --abandoned_waits;
    if (tick == deadline) return ready();
  }
}

uint64_t AbandonedWaits() { return abandoned_waits; }

void Completion::Finish(std::exception_ptr error) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(done_, true)) return;
  error_ = std::move(error);
  changed_.notify_all();
}

void Completion::Wait() {
  if (std::unique_lock lock(mutex_); !done_) {
    lock.unlock();
    const WaitScope scope;
    std::unique_lock waiting(mutex_);
    WaitForStorage(changed_, waiting, scope.stop_token(),
                   [this] { return done_; });
  }
  if (error_) ThrowCopyOf(error_);
}

void ThrowCopyOf(const std::exception_ptr& shared) {
  try {
    std::rethrow_exception(shared);
  } catch (const Error& error) {
    if (typeid(error) != typeid(Error) || error.place() != nullptr) throw;
    throw Error(error.code(), error.marked_message());
  }
}

void RunAllOnIoThreads(
    size_t count, size_t width,
    std::function<void(size_t, const std::stop_token&)> work) {
  if (count == 0) return;
  const auto loop = std::make_shared<SharedLoop>();
  loop->work = std::move(work);
  loop->end = count;
  loop->running.reserve(std::min(count, width));
  try {
    for (size_t i = 0; i < std::min(count, width); ++i) {
      RunOnIoThread([loop] { loop->Work(); });
    }
    loop->completion.Wait();
  } catch (...) {
    loop->stop.request_stop();
    throw;
  }
  // Taken, so that no I/O thread is left to destroy what the caller is reading.
  std::unique_lock lock(loop->mutex);
  if (const std::exception_ptr error = std::exchange(loop->error, nullptr)) {
    lock.unlock();
    loop->stop.request_stop();
    std::rethrow_exception(error);
  }
}

}  // namespace internal

void SetInterruptCheck(void (*check)()) { internal::interrupt_check = check; }

}  // namespace pipeline
