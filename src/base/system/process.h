// What the library needs to know of the process that it lives in.

#ifndef PIPELINE_BASE_SYSTEM_PROCESS_H_
#define PIPELINE_BASE_SYSTEM_PROCESS_H_

#include <cstdint>
#include <mutex>
#include <string>

namespace pipeline::internal {

// Changes in the child at each fork(), where other threads no longer exist and
// the locks that they held are never released.
uint32_t ForkGeneration();

// Guards process-wide tables. fork() waits for it, so a child finds it free.
std::mutex& ProcessMutex();

// An environment variable, or "" if it is not set.
std::string GetEnv(const char* name);

enum class Simd : uint8_t { kPortable, kAvx2, kAvx512 };

// The best that this CPU has, or less if the variable INFEED_SIMD says so.
Simd SimdLevel();

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_SYSTEM_PROCESS_H_
