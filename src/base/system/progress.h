// How far slow work has come, for a progress bar that another thread draws.

#ifndef PIPELINE_BASE_SYSTEM_PROGRESS_H_
#define PIPELINE_BASE_SYSTEM_PROGRESS_H_

#include "pipeline/internal/progress.h"

namespace pipeline::internal {

// Its work counts in ProgressOf() while it lives. For one thread.
class ProgressReport {
 public:
  explicit ProgressReport(SlowWork work) : work_(work) {}
  ProgressReport(const ProgressReport&) = delete;
  ProgressReport& operator=(const ProgressReport&) = delete;
  ~ProgressReport() { Set({}); }

  void Set(const Progress& now);

 private:
  SlowWork work_;
  Progress latest_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_SYSTEM_PROGRESS_H_
