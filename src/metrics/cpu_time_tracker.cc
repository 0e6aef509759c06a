#include "src/metrics/cpu_time_tracker.h"

#include <sys/resource.h>

#include <algorithm>
#include <ctime>

namespace pipeline::internal {
namespace {

// Stretches up to these lengths count entirely as CPU time. The driver's limit
// is lower, since the consumer that it wakes often takes its core for a moment.
constexpr int64_t kAllCpuTaskNanos = 50'000;
constexpr int64_t kAllCpuDriverNanos = 20'000;
// If the thread was off the CPU during a stretch, assume that it was in a span
// at least this long.
constexpr int64_t kMaybeAsleepNanos = 500'000;
constexpr int64_t kMaxStretchNanos = 2'000'000;
// A driver's shorter polls would crowd all else out of a trace.
constexpr int64_t kMinTracedPollNanos = 5'000;

struct ThreadClock {
  CpuTimeTracker* tracker = nullptr;
  int64_t wall = 0;
  int64_t cpu = 0;  // At `wall`.
};
constinit thread_local ThreadClock thread_clock;

int64_t ThreadCpuAt(int64_t now, int64_t all_cpu_nanos) {
  ThreadClock& clock = thread_clock;
  const int64_t passed = now - std::exchange(clock.wall, now);
  if (passed <= all_cpu_nanos) return clock.cpu += passed;
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return clock.cpu = time.tv_sec * std::nano::den + time.tv_nsec;
}

ThreadRole RoleOfThread(CpuTimeTracker::Work work) {
  if (work == CpuTimeTracker::Work::kDriver) return ThreadRole::kDriver;
  return work == CpuTimeTracker::Work::kOwnThreadTask ? ThreadRole::kBlocking
                                                      : ThreadRole::kWorker;
}

}  // namespace

CpuTimeTracker* CpuTimeTracker::Current() { return thread_clock.tracker; }

CpuTimeTracker::CpuTimeTracker(Profile& profile, OpMeter& meter, Work work)
    : profile_(&profile),
      owner_(&meter),
      meter_(&meter),
      outer_(std::exchange(thread_clock.tracker, this)),
      work_(work),
      role_(outer_ != nullptr ? outer_->role_ : RoleOfThread(work)),
      may_block_(work == Work::kOwnThreadTask ||
                 meter.identity.kind == OpKind::kSource),
      began_(NowNanos()) {
  if (outer_ != nullptr) {
    outer_->Charge(began_, false);
    outer_->ChargeCpuTime(began_, 0);
  }
  Restart(began_);
  if (may_block_) switches_ = CountSwitches();
}

CpuTimeTracker::~CpuTimeTracker() {
  const int64_t now = NowNanos();
  Charge(now, false);
  ChargeCpuTime(now, 0);
  if (may_block_ && off_cpu_ > kAllCpuTaskNanos) NoteBlocked(off_cpu_);
  if (TraceLog* trace = profile_->trace(); trace != nullptr && !drives()) {
    trace->Add({began_, now, owner_->index, TraceEvent::Kind::kTask, role_});
  }
  thread_clock.tracker = outer_;
  // The system calls above are no part of the outer one's work.
  if (outer_ != nullptr) outer_->Restart(NowNanos());
}

void CpuTimeTracker::Restart(int64_t now) {
  start_ = mark_ = now;
  start_cpu_ = ThreadCpuAt(now, kAllCpuDriverNanos);
}

void CpuTimeTracker::Charge(int64_t now, bool slept) {
  const int64_t nanos = now - std::exchange(mark_, now);
  if (slept) profile_->idle().Add(nanos);
  if (slept || nanos > kMaybeAsleepNanos) return ChargeCpuTime(now, nanos);
  size_t i = 0;
  while (i < used_ && entries_[i].meter != meter_) ++i;
  if (i == used_) entries_[used_++] = {meter_, 0};
  entries_[i].nanos += nanos;
  if (used_ == entries_.size() || now - start_ > kMaxStretchNanos)
    ChargeCpuTime(now, 0);
}

void CpuTimeTracker::ChargeCpuTime(int64_t now, int64_t maybe_asleep) {
  const bool driver = drives();
  const int64_t cpu_now =
      ThreadCpuAt(now, driver ? kAllCpuDriverNanos : kAllCpuTaskNanos);
  const int64_t wall = now - std::exchange(start_, now);
  int64_t cpu = std::clamp<int64_t>(
      cpu_now - std::exchange(start_cpu_, cpu_now), 0, wall);
  off_cpu_ += wall - cpu;
  const int64_t listed = wall - maybe_asleep;
  const int64_t shared = std::min(cpu, listed);
  const auto total = driver ? &OpMeter::driver_cpu : &OpMeter::task_cpu;
  for (size_t i = 0; i < used_ && listed > 0; ++i) {
    const int64_t part = shared == listed ? entries_[i].nanos
                                          : entries_[i].nanos * shared / listed;
    (entries_[i].meter->*total).Add(part);
    cpu -= part;
  }
  used_ = 0;
  if (cpu > 0) (meter_->*total).Add(cpu);
}

CpuTimeTracker::Switches CpuTimeTracker::CountSwitches() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-union-access): glibc's layout.
  return {usage.ru_nvcsw, usage.ru_nivcsw};
}

// On a busy machine a task is also off the CPU when it is preempted. Only the
// voluntary switches' part of the time counts as blocked.
void CpuTimeTracker::NoteBlocked(int64_t nanos) {
  const Switches now = CountSwitches();
  const int64_t voluntary = now.voluntary - switches_.voluntary;
  if (voluntary == 0) return;
  const int64_t all = voluntary + now.forced - switches_.forced;
  owner_->blocked.Add(nanos / all * voluntary);
}

void CpuTimeTracker::TakeOverDeferred() {
  for (OpMeter* meter : deferred_) {
    if (meter != meter_)
      meter->done_by.store(meter_, std::memory_order_relaxed);
  }
  deferred_.clear();
}

OpSpan::OpSpan(OpMeter* meter)
    : tracker_(meter != nullptr ? thread_clock.tracker : nullptr) {
  if (tracker_ == nullptr) return;
  start_ = NowNanos();
  tracker_->Charge(start_, false);
  outer_ = std::exchange(tracker_->meter_, meter);
}

OpSpan::~OpSpan() {
  if (tracker_ == nullptr) return;
  const int64_t now = NowNanos();
  tracker_->Charge(now, false);
  const OpMeter* meter = std::exchange(tracker_->meter_, outer_);
  TraceLog* trace = tracker_->profile_->trace();
  if (trace == nullptr) return;
  const bool driver = tracker_->drives();
  if (driver && now - start_ < kMinTracedPollNanos) return;
  trace->Add({start_, now, meter->index,
              driver ? TraceEvent::Kind::kDecide : TraceEvent::Kind::kStep,
              tracker_->role_});
}

void NoteLockWait(int64_t nanos) {
  if (const CpuTimeTracker* tracker = thread_clock.tracker)
    tracker->meter().lock.Add(nanos);
}

void NotePadding(int64_t values, int64_t real_values) {
  if (const CpuTimeTracker* tracker = thread_clock.tracker) {
    tracker->meter().values.Add(values);
    tracker->meter().padding.Add(values - real_values);
  }
}

bool TracesLengths() {
  const CpuTimeTracker* tracker = thread_clock.tracker;
  return tracker != nullptr && tracker->profile().trace() != nullptr;
}

void NoteLengths(const std::string& field, std::span<const int64_t> lengths,
                 size_t stride) {
  if (!TracesLengths() || lengths.empty()) return;
  const CpuTimeTracker& tracker = *thread_clock.tracker;
  tracker.profile().trace()->AddLengths(tracker.meter().index, field, lengths,
                                        stride);
}

}  // namespace pipeline::internal
