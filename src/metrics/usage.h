// The CPU time and memory of this process and its descendants, over a stretch
// of time.

#ifndef PIPELINE_METRICS_USAGE_H_
#define PIPELINE_METRICS_USAGE_H_

#include <cstdint>
#include <memory>

namespace pipeline::internal {

struct TreeUsage {
  double cpu_seconds = 0;
  int64_t start_memory = 0;
  int64_t peak_memory = 0;
  int64_t processes = 1;
};

// Samples memory on a thread of its own, whose CPU time it leaves out.
class UsageWatch {
 public:
  UsageWatch();
  UsageWatch(const UsageWatch&) = delete;
  UsageWatch& operator=(const UsageWatch&) = delete;
  ~UsageWatch();

  // Asks the sampling thread to take a sample now.
  void Prompt();
  // Stops sampling, and returns the usage since the constructor.
  TreeUsage Finish();

  static double CpuSecondsOfThread();

 private:
  struct Sampler;

  uint32_t generation_;
  std::unique_ptr<Sampler> sampler_;
  int64_t high_water_ = 0;
  double cpu_before_ = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_METRICS_USAGE_H_
