// Where a Loader's or QueueRunner's tasks run. All methods are thread-safe.

#ifndef PIPELINE_EXECUTOR_H_
#define PIPELINE_EXECUTOR_H_

#include <functional>
#include <memory>
#include <vector>

namespace pipeline {

class Executor {
 public:
  virtual ~Executor() = default;

  // How many tasks can run at once, counting one caller of RunOne().
  virtual int concurrency() const = 0;
  // Has `task`, which does not throw, run once: by another thread, by RunOne(),
  // or now. If this throws, the task never runs.
  virtual void Submit(std::function<void()> task) = 0;
  // Runs a waiting task on this thread. False if there is none.
  virtual bool RunOne() = 0;
};

// The CPUs of the library's threads, for those of your own Executor. They are
// the caller's affinity, unless OpenMP has bound it, as under OMP_PROC_BIND:
// then they are what the process had before. It reads the environment.
std::vector<int> UsableCpus();

// This process's share of the cores: the least of its usable CPUs, its cgroup
// quotas and its part of what the ranks on this host have, rounded up. It reads
// the environment and several files of /proc each time.
int DefaultThreads();

// `threads` - 1 of oneTBB's workers, as far as it has them. In a forked child,
// where they never run, and where oneTBB would keep them on other CPUs than the
// usable ones, the same as ThreadExecutor().
std::shared_ptr<Executor> TbbExecutor(int threads = DefaultThreads());
// `threads` - 1 threads of its own.
std::shared_ptr<Executor> ThreadExecutor(int threads = DefaultThreads());

}  // namespace pipeline

#endif  // PIPELINE_EXECUTOR_H_
