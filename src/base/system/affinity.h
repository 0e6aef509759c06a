// Which CPUs the library's threads run on.
//
// A new thread inherits the CPU affinity of the thread that starts it. That is
// right for taskset, a cpuset or sched_setaffinity(). But under OMP_PROC_BIND
// and the like, an OpenMP runtime binds the main thread to one "place", usually
// a single CPU, and PyTorch loads such a runtime when it is imported. That
// binding is meant for OpenMP's threads, so the library's do not inherit it.
//
// A thread counts as bound if its affinity is exactly that place, so a user who
// wants that affinity must set it before the import. If both taskset and a list
// of places narrow the CPUs, GNU's OpenMP reveals only those in the list. A
// process that a bound one starts has only that place, as under taskset.

#ifndef PIPELINE_BASE_SYSTEM_AFFINITY_H_
#define PIPELINE_BASE_SYSTEM_AFFINITY_H_

#include <vector>

namespace pipeline::internal {

using Cpus = std::vector<int>;  // Their numbers, ascending.

// Asks the loaded OpenMP runtimes for their binding, and stores it for the
// other functions here. It reads the environment, so the library's threads must
// not call it.
void LookForBinding();

// As the kernel has it, bound or not. Empty if the kernel does not say.
Cpus MainThreadAffinity();

// This thread's affinity or, if it is bound, what the process had before.
Cpus UnboundAffinity();

// Frees the calling thread, which is one of the library's, if it is bound.
void UnbindThisThread();

// While it lives, the calling thread is not bound, so neither are the threads
// that it starts. On the main thread, it calls LookForBinding().
class ScopedUnbind {
 public:
  ScopedUnbind();
  ScopedUnbind(const ScopedUnbind&) = delete;
  ScopedUnbind& operator=(const ScopedUnbind&) = delete;
  ~ScopedUnbind();

 private:
  const Cpus* place_ = nullptr;  // The binding to restore, or null.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_SYSTEM_AFFINITY_H_
