// What a Loader records only when it traces: the latest spans of time, and the
// lengths of records. Its memory is bounded. Thread-safe.

#ifndef PIPELINE_METRICS_TRACE_LOG_H_
#define PIPELINE_METRICS_TRACE_LOG_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace pipeline::internal {

enum class ThreadRole : uint8_t { kLoop, kDriver, kWorker, kBlocking };

struct TraceEvent {
  enum class Kind : uint8_t {
    kTask,
    kStep,    // Of a fused op, inside a task.
    kDecide,  // The driver's own work.
    kWait,    // The training loop waits for an element.
  };

  int64_t start = 0;  // Nanoseconds of the steady clock.
  int64_t end = 0;
  int32_t op = -1;  // In LoaderStats::ops.
  Kind kind = Kind::kTask;
  ThreadRole role = ThreadRole::kWorker;
  int32_t thread = 0;
};

class LengthHistogram {
 public:
  // Smaller lengths have a bin each. Above, each doubling has 32 bins.
  static constexpr int64_t kExactBelow = 64;

  void Add(int64_t length);

  static int64_t MinOf(size_t bin);
  const std::vector<int64_t>& bins() const { return bins_; }
  int64_t count() const { return count_; }
  int64_t min() const { return min_; }
  int64_t max() const { return max_; }
  double mean() const { return sum_ / static_cast<double>(count_); }

 private:
  std::vector<int64_t> bins_;
  int64_t count_ = 0;
  int64_t min_ = INT64_MAX;
  int64_t max_ = 0;
  double sum_ = 0;
};

struct Trace {
  std::deque<TraceEvent> events;  // In the order of their ends.
  int64_t dropped = 0;            // The oldest, mostly.
  // By op and field.
  std::map<std::pair<int32_t, std::string>, LengthHistogram> lengths;
};

class TraceLog {
 public:
  // Sets the event's thread to this one.
  void Add(TraceEvent event);
  // Takes every `stride`th of `lengths`.
  void AddLengths(int32_t op, const std::string& field,
                  std::span<const int64_t> lengths, size_t stride);
  Trace Copy() const;

 private:
  mutable std::mutex mutex_;
  Trace trace_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_METRICS_TRACE_LOG_H_
