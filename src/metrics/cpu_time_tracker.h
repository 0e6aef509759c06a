// Divides a thread's CPU time among ops.
//
// Reading a thread's CPU clock is a system call, which costs about thirty times
// as much as reading the steady clock. So ops are timed with the steady clock,
// and the CPU time of a longer stretch is divided among them in proportion. A
// stretch that is too short to hide a sleep counts entirely as CPU time.

#ifndef PIPELINE_METRICS_CPU_TIME_TRACKER_H_
#define PIPELINE_METRICS_CPU_TIME_TRACKER_H_

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "src/metrics/profile.h"

namespace pipeline::internal {

inline int64_t NanosOf(std::chrono::steady_clock::time_point time) {
  return time.time_since_epoch() / std::chrono::nanoseconds(1);
}
inline int64_t NowNanos() { return NanosOf(std::chrono::steady_clock::now()); }

// Lives on the stack for the length of a task, or of a driver thread. One that
// is created inside another pauses the outer one.
class CpuTimeTracker {
 public:
  enum class Work : uint8_t {
    kDriver,
    kSubstitute,  // The driver's work, on a worker.
    kTask,
    kOwnThreadTask,  // On a thread that is meant to block.
  };

  CpuTimeTracker(Profile& profile, OpMeter& meter, Work work);
  CpuTimeTracker(const CpuTimeTracker&) = delete;
  CpuTimeTracker& operator=(const CpuTimeTracker&) = delete;
  ~CpuTimeTracker();

  // The innermost on this thread, or null.
  static CpuTimeTracker* Current();

  Profile& profile() const { return *profile_; }
  // The meter of the op that is being charged.
  OpMeter& meter() const { return *meter_; }

  // Notes that the op being charged has deferred work on a column.
  void NoteDeferred() { deferred_.push_back(meter_); }
  // The last op whose deferred work is still to be done, or null.
  OpMeter* last_deferred() const {
    return deferred_.empty() ? nullptr : deferred_.back();
  }
  // Notes that the op being charged does all the deferred work.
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
  // Ends the stretch, and divides its CPU time among the entries. The last
  // `maybe_asleep` nanoseconds are in no entry, and may have been a sleep. Any
  // CPU time that the entries cannot account for goes to `meter_`.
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

// Charges this thread's time to an op while it lives. It does nothing if the
// meter is null or the thread has no CpuTimeTracker.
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

// These add to the op that this thread is charging, if there is one.
void NoteLockWait(int64_t nanos);
void NotePadding(int64_t values, int64_t real_values);
// As TraceLog::AddLengths(), if TracesLengths().
bool TracesLengths();
void NoteLengths(const std::string& field, std::span<const int64_t> lengths,
                 size_t stride = 1);

}  // namespace pipeline::internal

#endif  // PIPELINE_METRICS_CPU_TIME_TRACKER_H_
