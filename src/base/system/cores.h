// How many cores are this process's to use. See DefaultThreads().

#ifndef PIPELINE_BASE_SYSTEM_CORES_H_
#define PIPELINE_BASE_SYSTEM_CORES_H_

#include <functional>
#include <string>

namespace pipeline::internal {

// What the number of threads depends on. Tests supply their own.
struct CpuEnvironment {
  int affinity = 1;  // The CPUs that this thread may run on.
  // Returns an environment variable, or "".
  std::function<std::string(const char*)> variable;
  std::string root{};  // A prefix for /proc and /sys.
};

int ThreadsIn(const CpuEnvironment& environment);

// What DefaultThreads() last gave, for callers that cannot afford to read files
// or, on a background thread, the environment.
int RecentDefaultThreads();

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_SYSTEM_CORES_H_
