#include "src/base/system/process.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "src/base/fail.h"

namespace pipeline::internal {
namespace {

constinit std::atomic<uint32_t> fork_generation = 0;
constinit std::mutex process_mutex;

[[gnu::constructor]] void WatchForks() {
  pthread_atfork([] { process_mutex.lock(); }, [] { process_mutex.unlock(); },
                 [] {
                   ++fork_generation;
                   process_mutex.unlock();
                 });
}

Simd BestSimd() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) {
    return Simd::kPortable;
  }
  return __builtin_cpu_supports("avx512vbmi2") &&
                 __builtin_cpu_supports("avx512vbmi") &&
                 __builtin_cpu_supports("avx512bw")
             ? Simd::kAvx512
             : Simd::kAvx2;
#else
  return Simd::kPortable;
#endif
}

Simd AllowedSimd() {
  const std::string name = GetEnv("INFEED_SIMD");
  if (name == "portable") return Simd::kPortable;
  if (name == "avx2") return Simd::kAvx2;
  if (name == "avx512" || name.empty()) return Simd::kAvx512;
  FailArgument("INFEED_SIMD is {}, but must be portable, avx2 or avx512.",
               Quote(name));
}

}  // namespace

uint32_t ForkGeneration() {
  return fork_generation.load(std::memory_order_relaxed);
}

std::mutex& ProcessMutex() { return process_mutex; }

std::string GetEnv(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

Simd SimdLevel() {
  // Not a guarded static: a fork during its initialisation would hang a child.
  static constinit std::atomic<int> level = -1;
  if (level.load(std::memory_order_relaxed) < 0) {
    level = static_cast<int>(std::min(BestSimd(), AllowedSimd()));
  }
  return static_cast<Simd>(level.load(std::memory_order_relaxed));
}

}  // namespace pipeline::internal
