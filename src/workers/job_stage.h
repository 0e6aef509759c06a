// The stage of a callback, or of a chain that workers run. It cuts its input
// into jobs, which threads of its own wait for, and gives each result the
// position that follows it.
//
// A callback gets a group of records, often of one, and gives any number back.
// Its state is where the current group began, and how many of that group's
// results have been given. Each callback of a chain adds such a level, so a
// state does not show where the work was done. If an error upstream cut the
// group short, the state also has its number of rows, since the error may not
// come again.

#ifndef PIPELINE_WORKERS_JOB_STAGE_H_
#define PIPELINE_WORKERS_JOB_STAGE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "src/collate/runs.h"
#include "src/engine/resume/streams.h"
#include "src/engine/row_feed.h"
#include "src/engine/task_stage.h"

namespace pipeline::internal {

class JobStage : public TaskStage {
 protected:
  struct Spec {
    const Op& last;
    const Op& input;
    int threads = 1;
    // If there are several, each gives at most one result for a record.
    int callbacks = 1;
    size_t group_size = 1;
    // With fewer jobs ahead than this, one starts with the rows that it has.
    size_t hasty_jobs = SIZE_MAX;
  };

  struct Job {
    Block rows;
    // The first group's results that were given before a restore.
    size_t given = 0;
    // True once its results cannot be needed.
    std::function<bool()> abandoned;
  };
  struct Results {
    // Without those that were given. A group's tombstones follow its results.
    Block block = Block(NoFields());
    // For each, the job's row that it came from.
    std::vector<uint32_t> sources{};
  };
  using Work = std::function<Results(Job)>;

  JobStage(const Spec& spec, const OpenArgs& args);

  // These three are for the driver.
  // How many records should make a job, if groups are single records.
  virtual size_t RecordsPerJob() const = 0;
  // The first result decides the fields of all. Until then, one job runs at a
  // time.
  virtual bool KnowsFields() const = 0;
  virtual Work PlanWork(const Runs& runs) = 0;

  bool skips_errors() const { return skips_errors_; }

 private:
  // The rows of a job, and where they begin.
  struct Plan {
    Runs runs;
    Position start;
    size_t given = 0;
    uint64_t number = 0;
    // Not 0 for a group that an error cut short: its rows, with tombstones.
    size_t cut_at = 0;
  };

  std::function<Block()> PlanTask() final;
  bool exhausted() const final {
    return next_.runs.empty() && (faulted_ || input_.done());
  }
  bool FillPlan();
  bool IsCut() const { return next_.cut_at > 0 && rows_ == next_.cut_at; }
  Block RunJob(const Plan& plan, const Work& work);
  std::shared_ptr<const Cursor> CursorOf(const Plan& plan,
                                         const Results& results) const;
  bool EndsPass(const Fault* fault) const {
    return fault != nullptr && !fault->is_end_marker() &&
           fault->IsFatal(skips_errors_);
  }

  const Op* last_;
  const int callbacks_;
  const size_t group_size_;
  const size_t hasty_jobs_;
  const bool skips_errors_;
  const CycleOp* cycle_;
  Plan next_;           // Being filled.
  size_t records_ = 0;  // In it, not counting tombstones.
  size_t rows_ = 0;     // Counting them.
  bool faulted_ = false;
  RowFeed input_;
  std::atomic<uint64_t> first_failed_ = UINT64_MAX;  // A job's number.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_WORKERS_JOB_STAGE_H_
