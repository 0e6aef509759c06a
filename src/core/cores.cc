#include <sched.h>

#include <algorithm>
#include <thread>

#include "pipeline/executor.h"

namespace pipeline {

int DefaultThreads() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace pipeline
