// Times the consumer's loop, for LoaderStats. The Loader's lock guards it.

#ifndef PIPELINE_LOADER_LOOP_CLOCK_H_
#define PIPELINE_LOADER_LOOP_CLOCK_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "pipeline/stats.h"
#include "src/base/wording.h"
#include "src/metrics/cpu_time_tracker.h"

namespace pipeline::internal {

class LoopClock {
 public:
  LoopClock(LoaderStats& stats, TraceLog* trace)
      : stats_(&stats), trace_(trace) {}

  // `cold` unless the pipeline has been running since the last pass.
  void StartPass(bool cold) {
    mark_ = pass_start_ = NowNanos();
    first_ = cold;
  }

  // Called when the loop gets this row of a block. For most rows it reads no
  // clock.
  void Took(size_t row) {
    constexpr size_t kEvery = 64;
    if (row % kEvery == 0 || (row & (row - 1)) == 0) Tick();
    first_ = false;
  }

  // Counts a wait, or the part of it that lies in this pass.
  void Waited(int64_t start, int64_t end = INT64_MAX) {
    Tick();
    start = std::max(start, pass_start_);
    end = std::min(end, mark_);
    if (end <= start) return;
    const double seconds = ToSeconds(end - start);
    stats_->wait_seconds += seconds;
    if (first_) stats_->first_wait_seconds += seconds;
    if (trace_ != nullptr)
      trace_->Add({start, end, -1, TraceEvent::Kind::kWait, ThreadRole::kLoop});
  }

  void Tick() {
    const int64_t before = std::exchange(mark_, NowNanos());
    stats_->loop_seconds += ToSeconds(mark_ - before);
  }

 private:
  LoaderStats* stats_;
  TraceLog* trace_;
  int64_t pass_start_ = 0;
  int64_t mark_ = 0;
  bool first_ = false;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_LOOP_CLOCK_H_
