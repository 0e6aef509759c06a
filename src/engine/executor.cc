#include "src/engine/executor.h"

#include <tbb/task_arena.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "src/base/fail.h"
#include "src/base/system/affinity.h"
#include "src/base/system/process.h"
#include "src/metrics/cpu_time_tracker.h"

namespace pipeline {
namespace {

using Task = std::function<void()>;

// Tasks wait here rather than in TBB, so that they start oldest first and a
// thread outside the arena can help.
struct Backlog {
  std::mutex mutex;
  std::deque<Task> tasks;
  int workers = 0;

  void Push(Task task, bool first) {
    tasks.insert(first ? tasks.begin() : tasks.end(), std::move(task));
  }

  // Runs the first task, and then `after`, with the lock released meanwhile.
  void RunFront(std::unique_lock<std::mutex>& lock, void (*after)() = nullptr) {
    {
      const Task task = std::move(tasks.front());
      tasks.pop_front();
      lock.unlock();
      task();
    }
    if (after != nullptr) after();
    lock.lock();
  }
};

class BacklogExecutor : public Executor {
 public:
  explicit BacklogExecutor(int threads) : threads_(threads) {
    constexpr int kMax = 4096;
    if (threads < 1 || threads > kMax) {
      internal::FailArgument("threads is {}, but must be from 1 to {}.",
                             threads, kMax);
    }
  }

  int concurrency() const override { return threads_; }

  void Submit(Task task) final { Add(std::move(task), false); }
  virtual void Add(Task task, bool first) = 0;

  bool RunOne() override {
    std::unique_lock lock(backlog_->mutex);
    if (backlog_->tasks.empty()) return false;
    backlog_->RunFront(lock);
    return true;
  }

 protected:
  const std::shared_ptr<Backlog>& backlog() const { return backlog_; }

 private:
  int threads_;
  // Shared, because a worker may outlast the executor by a moment.
  std::shared_ptr<Backlog> backlog_ = std::make_shared<Backlog>();
};

// TBB may start a requested worker long after the executor has gone, or never
// if the program ends. So a request owns nothing. It holds only a number, which
// it looks up here.
class TbbBacklogs {
 public:
  static TbbBacklogs& Get() {
    static auto* all = new TbbBacklogs;  // Workers may outlast main().
    return *all;
  }

  uint64_t Add(std::shared_ptr<Backlog> backlog) {
    const std::lock_guard lock(mutex_);
    by_number_.emplace(++added_, std::move(backlog));
    return added_;
  }

  void Remove(uint64_t number) {
    const std::lock_guard lock(mutex_);
    by_number_.erase(number);
  }

  std::shared_ptr<Backlog> Find(uint64_t number) {
    const std::lock_guard lock(mutex_);
    const auto found = by_number_.find(number);
    return found != by_number_.end() ? found->second : nullptr;
  }

 private:
  std::mutex mutex_;
  std::map<uint64_t, std::shared_ptr<Backlog>> by_number_;
  uint64_t added_ = 0;
};

class OnTbb : public BacklogExecutor {
 public:
  // TBB warns on standard error if an arena wants more workers than it has.
  explicit OnTbb(int threads)
      : BacklogExecutor(threads),
        workers_(std::min(threads, tbb::this_task_arena::max_concurrency()) -
                 1),
        arena_(std::max(workers_, 1), 0),
        number_(TbbBacklogs::Get().Add(backlog())) {}
  OnTbb(const OnTbb&) = delete;
  OnTbb& operator=(const OnTbb&) = delete;

  ~OnTbb() override {
    // In a forked child the tasks are the parent's, and the locks may be held.
    if (internal::ForkGeneration() > 0) return;
    while (workers_ > 0 && BacklogExecutor::RunOne()) {
    }
    TbbBacklogs::Get().Remove(number_);
  }

  void Add(Task task, bool first) override {
    {
      const std::lock_guard lock(backlog()->mutex);
      backlog()->Push(std::move(task), first);
      if (backlog()->workers >= workers_) return;
      ++backlog()->workers;
    }
    try {
      arena_.enqueue([number = number_] {
        const auto backlog = TbbBacklogs::Get().Find(number);
        if (!backlog) return;
        std::unique_lock lock(backlog->mutex);
        while (!backlog->tasks.empty()) backlog->RunFront(lock);
        --backlog->workers;
      });
    } catch (const std::exception&) {
      // The task is in the backlog, so RunOne() or the next worker will run it.
      const std::lock_guard lock(backlog()->mutex);
      --backlog()->workers;
    }
  }

 private:
  int workers_;
  tbb::task_arena arena_;
  uint64_t number_;
};

class OnThreads : public BacklogExecutor {
 public:
  explicit OnThreads(int threads) : BacklogExecutor(threads) {
    const auto work = [this](const std::stop_token& stop) {
      std::unique_lock lock(backlog()->mutex);
      while (
          wake_.wait(lock, stop, [&] { return !backlog()->tasks.empty(); })) {
        // OpenMP binds the thread of a callback that uses it, as PyTorch does.
        backlog()->RunFront(lock, internal::UnbindThisThread);
      }
    };
    for (int i = 1; i < threads; ++i) {
      internal::StartingThread([&] { threads_.emplace_back(work); });
    }
  }

  void Add(Task task, bool first) override {
    {
      const std::lock_guard lock(backlog()->mutex);
      backlog()->Push(std::move(task), first);
    }
    wake_.notify_one();
  }

 private:
  std::condition_variable_any wake_;
  std::vector<std::jthread> threads_;
};

// TBB reads the main thread's affinity once, at its first use. It has a worker
// for each of those CPUs, and keeps its workers on them.
bool TbbHasTheUsableCpus() {
  static const auto* tbb_cpus = [] {
    const int count = tbb::this_task_arena::max_concurrency();
    auto* cpus = new internal::Cpus(internal::MainThreadAffinity());
    // Then TBB has taken an earlier affinity from Intel's OpenMP instead.
    if (count > std::ssize(*cpus)) cpus->clear();
    return cpus;
  }();
  return *tbb_cpus == internal::UnboundAffinity();
}

}  // namespace

void internal::HelpingExecutor::Submit(std::function<void()> task) {
  const CpuTimeTracker* tracker = CpuTimeTracker::Current();
  if (tracker == nullptr) return executor_->Submit(std::move(task));
  // A helper may start after the Loader has gone.
  SubmitFirst(*executor_, [profile = tracker->profile().shared_from_this(),
                           meter = &tracker->meter(), task = std::move(task)] {
    const CpuTimeTracker own(*profile, *meter, CpuTimeTracker::Work::kTask);
    task();
  });
}

void internal::SubmitFirst(Executor& executor, Task task) {
  auto* own = dynamic_cast<BacklogExecutor*>(&executor);
  if (own == nullptr) return executor.Submit(std::move(task));
  own->Add(std::move(task), true);
}

std::shared_ptr<Executor> TbbExecutor(int threads) {
#ifdef __SANITIZE_THREAD__
  constexpr bool kTbbIsOpaque = true;  // ThreadSanitizer cannot see its locks.
#else
  constexpr bool kTbbIsOpaque = false;
#endif
  if (kTbbIsOpaque || internal::ForkGeneration() > 0 ||
      !TbbHasTheUsableCpus()) {
    return ThreadExecutor(threads);
  }
  return std::make_shared<OnTbb>(threads);
}

std::shared_ptr<Executor> ThreadExecutor(int threads) {
  return std::make_shared<OnThreads>(threads);
}

}  // namespace pipeline
