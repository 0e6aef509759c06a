// The running totals behind Loader::stats(). Thread-safe.

#ifndef PIPELINE_METRICS_PROFILE_H_
#define PIPELINE_METRICS_PROFILE_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <unordered_map>

#include "pipeline/stats.h"
#include "src/metrics/trace_log.h"

namespace pipeline::internal {

// A total that many threads add to.
class Counter {
 public:
  void Add(int64_t amount) {
    value_.fetch_add(amount, std::memory_order_relaxed);
  }
  int64_t get() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<int64_t> value_ = 0;
};

// One op's totals, as OpStats describes them. Times are in nanoseconds.
struct OpMeter {
  int32_t index = -1;  // In LoaderStats::ops.
  OpStats identity;
  // A transform, which counts its rows when it makes them, not when an Input
  // takes them.
  bool fusable = false;

  Counter records;
  Counter bytes;
  Counter tasks;
  Counter task_cpu;
  Counter driver_cpu;
  Counter worker_cpu;
  Counter blocked;  // It includes `lock`.
  Counter lock;
  Counter awaited;
  std::atomic<bool> has_stage = false;
  Counter slots;
  Counter ready_slots;
  Counter values;
  Counter padding;
  std::atomic<const OpMeter*> done_by = nullptr;
};

class Profile : public std::enable_shared_from_this<Profile> {
 public:
  explicit Profile(bool trace)
      : trace_(trace ? std::make_unique<TraceLog>() : nullptr) {}

  // Gives an op its meter, unless it has one. Call it before other threads use
  // the profile. An op's address only identifies it, and is never followed.
  OpMeter& Add(const void* op, OpStats identity);
  // That meter, or overhead() for an op that was not added.
  OpMeter& Of(const void* op);
  // For work that belongs to no op.
  OpMeter& overhead() { return overhead_; }
  // Nanoseconds that the driver has slept, having no task to help with.
  Counter& idle() { return idle_; }
  // Null unless the Loader traces.
  TraceLog* trace() const { return trace_.get(); }

  // Fills in `stats.ops`, and the totals that are sums over the ops.
  void Report(LoaderStats& stats) const;

 private:
  std::deque<OpMeter> meters_;
  std::unordered_map<const void*, OpMeter*> by_op_;
  OpMeter overhead_;
  Counter idle_;
  std::unique_ptr<TraceLog> trace_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_METRICS_PROFILE_H_
