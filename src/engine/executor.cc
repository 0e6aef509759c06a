#include "src/engine/executor.h"

#include <tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <thread>
#include <utility>
#include <vector>

#include "src/base/fail.h"
#include "src/base/system/affinity.h"
#include "src/base/system/process.h"
#include "src/engine/tasks/task_queue.h"
#include "src/metrics/cpu_time_tracker.h"

namespace pipeline {
namespace {

using Task = std::function<void()>;

// Tasks wait here rather than in TBB, so that they start oldest first and a
// thread outside the arena can help.
class Backlog {
 public:
  explicit Backlog(size_t shards) : urgent_(shards), others_(shards) {}

  bool empty() const { return urgent_.empty() && others_.empty(); }
  void Push(Task task, bool first) {
    (first ? urgent_ : others_).Push(std::move(task));
  }
  bool RunOne() {
    Task task = urgent_.Pop();
    if (!task) task = others_.Pop();
    if (!task) return false;
    task();
    return true;
  }

  // These count the workers that drain it. False if it has `max` already.
  bool AddWorker(int max) {
    for (int count = workers_; count < max;) {
      if (workers_.compare_exchange_weak(count, count + 1)) return true;
    }
    return false;
  }
  void RemoveWorker() { --workers_; }

 private:
  internal::TaskQueue urgent_;
  internal::TaskQueue others_;
  std::atomic<int> workers_ = 0;
};

int CheckThreads(int threads) {
  constexpr int kMax = 4096;
  if (threads < 1 || threads > kMax) {
    internal::FailArgument("threads is {}, but must be from 1 to {}.", threads,
                           kMax);
  }
  return threads;
}

class BacklogExecutor : public Executor {
 public:
  explicit BacklogExecutor(int threads)
      : threads_(CheckThreads(threads)),
        backlog_(std::make_shared<Backlog>((threads + 1) / 2)) {}

  int concurrency() const override { return threads_; }

  void Submit(Task task) final { Add(std::move(task), false); }
  virtual void Add(Task task, bool first) = 0;

  bool RunOne() override { return backlog_->RunOne(); }

 protected:
  const std::shared_ptr<Backlog>& backlog() const { return backlog_; }

 private:
  int threads_;
  // Shared, because a worker may outlast the executor by a moment.
  std::shared_ptr<Backlog> backlog_;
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
    const std::shared_lock lock(mutex_);
    const auto found = by_number_.find(number);
    return found != by_number_.end() ? found->second : nullptr;
  }

 private:
  std::shared_mutex mutex_;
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
    backlog()->Push(std::move(task), first);
    if (!backlog()->AddWorker(workers_)) return;
    try {
      arena_.enqueue([number = number_, max = workers_] {
        const auto backlog = TbbBacklogs::Get().Find(number);
        if (!backlog) return;
        // A task that comes while this worker leaves may have asked for none.
        do {
          while (backlog->RunOne()) {
          }
          backlog->RemoveWorker();
        } while (!backlog->empty() && backlog->AddWorker(max));
      });
    } catch (const std::exception&) {
      // The task is in the backlog, so RunOne() or the next worker will run it.
      backlog()->RemoveWorker();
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
      while (WaitForTask(stop)) {
        // OpenMP binds the thread of a callback that uses it, as PyTorch does.
        while (backlog()->RunOne()) internal::UnbindThisThread();
      }
    };
    for (int i = 1; i < threads; ++i) {
      internal::StartingThread([&] { threads_.emplace_back(work); });
    }
  }

  void Add(Task task, bool first) override {
    backlog()->Push(std::move(task), first);
    if (sleepers_ == 0) return;
    // A thread that is counted, and has found no task, is asleep after this.
    { const std::lock_guard lock(mutex_); }
    wake_.notify_one();
  }

 private:
  // False if the executor is being destroyed, and no task is left.
  bool WaitForTask(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    ++sleepers_;
    const bool any =
        wake_.wait(lock, stop, [&] { return !backlog()->empty(); });
    --sleepers_;
    return any;
  }

  std::mutex mutex_;  // Only for sleeping.
  std::condition_variable_any wake_;
  std::atomic<int> sleepers_ = 0;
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
