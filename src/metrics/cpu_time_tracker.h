// Splits a thread's CPU time between ops.
//
// The thread's CPU clock is a system call, some thirty times as dear as the
// steady clock. So ops are timed with the steady clock, and the CPU time of a
// whole stretch is shared out in proportion. A stretch that is too short to
// hide a sleep counts as all CPU time.

#ifndef PIPELINE_METRICS_CPU_TIME_TRACKER_H_
#define PIPELINE_METRICS_CPU_TIME_TRACKER_H_

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "src/metrics/profile.h"

namespace pipeline::internal {

inline int64_t NanosOf(std::chrono::steady_clock::time_point time) {
  return time.time_since_epoch() / std::chrono::nanoseconds(1);
}
inline int64_t NowNanos() { return NanosOf(std::chrono::steady_clock::now()); }

// Surrounds a task, or a driver's whole life. One that is made inside another
// stops the other's clock.
class CpuTimeTracker {
 public:
  enum class Work : uint8_t {
    kDriver,
    kSubstitute,  // The driver's work, on a worker.
    kTask,
    kOwnThreadTask,  // On a thread that is there to wait.
  };

  CpuTimeTracker(Profile& profile, OpMeter& meter, Work work);
  CpuTimeTracker(const CpuTimeTracker&) = delete;
  CpuTimeTracker& operator=(const CpuTimeTracker&) = delete;
  ~CpuTimeTracker();

  // This thread's, or null.
  static CpuTimeTracker* Current();

  Profile& profile() const { return *profile_; }
  // Who is being charged.
  OpMeter& meter() const { return *meter_; }

  // The op being charged has left work pending on a column.
  void NoteDeferred() { deferred_.push_back(meter_); }
  // The last that did, if its work is still to be done, or else null.
  OpMeter* last_deferred() const {
    return deferred_.empty() ? nullptr : deferred_.back();
  }
  // The op being charged does all that was put off.
  void TakeOverDeferred();

 private:
  friend class OpSpan;
  friend class SleepSpan;

  struct Entry {
    OpMeter* meter;
    int64_t nanos;
  };
  struct Switches {
    int64_t voluntary = 0;
    int64_t forced = 0;
  };

  bool drives() const {
    return work_ == Work::kDriver || work_ == Work::kSubstitute;
  }
  static Switches CountSwitches();
  // Gives the time since the last mark to `meter_`.
  void Charge(int64_t now, bool slept);
  // Turns the entries into CPU time. They leave `meter_` the remainder of it if
  // `maybe_asleep` nanoseconds, which they do not hold, may have been a sleep.
  void ChargeCpuTime(int64_t now, int64_t maybe_asleep);
  void Restart(int64_t now);
  void NoteBlocked(int64_t nanos);

  Profile* profile_;
  OpMeter* owner_;
  OpMeter* meter_;
  CpuTimeTracker* outer_;
  Work work_;
  ThreadRole role_;
  bool may_block_;
  int64_t began_;
  int64_t start_ = 0;  // Of the stretch.
  int64_t start_cpu_ = 0;
  int64_t mark_ = 0;
  int64_t off_cpu_ = 0;
  Switches switches_;
  std::array<Entry, 16> entries_{};
  size_t used_ = 0;
  std::vector<OpMeter*> deferred_;
};

// Charges an op while it lives. Without a timesheet or a meter it does nothing.
class OpSpan {
 public:
  explicit OpSpan(OpMeter* meter);
  OpSpan(const OpSpan&) = delete;
  OpSpan& operator=(const OpSpan&) = delete;
  ~OpSpan();

 private:
  CpuTimeTracker* tracker_;
  OpMeter* outer_ = nullptr;
  int64_t start_ = 0;
};

// Surrounds the driver's sleep, for which no op is charged.
class SleepSpan {
 public:
  SleepSpan() {
    if (tracker_ != nullptr) tracker_->Charge(NowNanos(), false);
  }
  SleepSpan(const SleepSpan&) = delete;
  SleepSpan& operator=(const SleepSpan&) = delete;
  ~SleepSpan() {
    if (tracker_ != nullptr) tracker_->Charge(NowNanos(), true);
  }

 private:
  CpuTimeTracker* tracker_ = CpuTimeTracker::Current();
};

// For the op that this thread is charging, if any.
void NoteLockWait(int64_t nanos);
void NotePadding(int64_t values, int64_t real_values);
// As TraceLog::AddLengths(), if TracesLengths().
bool TracesLengths();
void NoteLengths(const std::string& field, std::span<const int64_t> lengths,
                 size_t stride = 1);

}  // namespace pipeline::internal

#endif  // PIPELINE_METRICS_CPU_TIME_TRACKER_H_
