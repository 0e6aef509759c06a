// What the stages that call the user's functions have in common.

#ifndef PIPELINE_ENGINE_USER_CODE_H_
#define PIPELINE_ENGINE_USER_CODE_H_

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <string>

#include "pipeline/callbacks.h"
#include "src/base/fail.h"
#include "src/engine/op.h"

namespace pipeline::internal {

inline std::string DescribeOptions(const CallbackOptions& options) {
  return options.fields.empty() ? ""
                                : "fields=" + Join(options.fields, FieldString);
}

// Chooses how many calls make one task: enough to pay for launching it, and few
// enough that a slow function's first results come soon. Thread-safe.
class CallBatcher {
 public:
  size_t records() const { return records_.load(std::memory_order_relaxed); }

  // Runs and times `calls`, which returns how many records it handled.
  void Run(const CallbackOptions& options,
           const std::function<size_t()>& calls) {
    constexpr std::chrono::nanoseconds kTarget = std::chrono::milliseconds(2);
    constexpr size_t kMax = 1024;
    bool ran = false;
    const int64_t asked = NowNanos();
    const auto timed = [&] {
      ran = true;
      if (options.around) NoteLockWait(NowNanos() - asked);
      const auto start = std::chrono::steady_clock::now();
      const size_t count = calls();
      const std::chrono::nanoseconds taken =
          std::chrono::steady_clock::now() - start;
      records_ =
          std::clamp<size_t>(count * kTarget.count() / (taken.count() + 1), 1,
                             std::min(4 * records(), kMax));
    };
    options.around ? options.around(timed) : timed();
    if (!ran)
      Fail(Code::kCancelled, "CallbackOptions::around did not make the calls.");
  }

 private:
  std::atomic<size_t> records_ = 1;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_USER_CODE_H_
