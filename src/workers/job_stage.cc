#include "src/workers/job_stage.h"

#include <algorithm>
#include <utility>

#include "src/base/fail.h"
#include "src/engine/resume/held_rows.h"

namespace pipeline::internal {
namespace {

// Where the stage stands after one result.
struct Progress {
  size_t rows = 0;   // The job's rows that are in finished groups.
  size_t given = 0;  // Of the next group's results.
};

// Takes the callbacks' levels off the state. `reread` is how many rows are read
// again.
OpenArgs ArgsBelowCallbacks(const OpenArgs& args, int callbacks,
                            size_t reread) {
  if (callbacks == 0) return args;
  return ArgsBelowCallbacks(
      args.ForRereading(static_cast<int64_t>(reread), args.order.shuffle),
      callbacks - 1, 0);
}

}  // namespace

JobStage::JobStage(const Spec& spec, const OpenArgs& args)
    : TaskStage(args, spec.threads),
      last_(&spec.last),
      callbacks_(spec.callbacks),
      group_size_(spec.group_size),
      hasty_jobs_(spec.hasty_jobs),
      skips_errors_(args.downstream.skips_errors),
      cycle_(CycleBehind(spec.input, args)),
      next_{{}, {}, callbacks_ > 0 ? args.state.Count("given") : size_t{0}},
      input_(spec.input,
             ArgsBelowCallbacks(args, callbacks_,
                                next_.given > 0 ? group_size_ : 0)) {
  next_.start = input_.position();
  if (next_.given > 0 && args.state.Has("rows"))
    next_.cut_at = args.state.Number("rows");
}

std::function<Block()> JobStage::PlanTask() {
  if (!KnowsFields() && tasks_ahead() > 0) return nullptr;
  if (!FillPlan()) return nullptr;
  Work work = PlanWork(next_.runs);
  const uint64_t number = next_.number + 1;
  Plan plan = std::exchange(next_, {{}, input_.position(), 0, number});
  records_ = rows_ = 0;
  return [this, plan = std::move(plan), work = std::move(work)] {
    return RunJob(plan, work);
  };
}

// Adds rows to the next job, and returns whether it can start. A job is one
// whole group, or if groups are single records, any number of them.
bool JobStage::FillPlan() {
  const size_t wanted = group_size_ > 1 ? group_size_ : RecordsPerJob();
  while (!faulted_ && records_ < wanted && !IsCut() && input_.Ready()) {
    size_t count = std::min(input_.good(), wanted - records_);
    if (next_.cut_at > 0) count = std::min(count, next_.cut_at - rows_);
    records_ += count;
    if (count == 0) {
      const Fault& fault = input_.fault();
      if (!fault.is_end_marker() && last_->IsInterruptedBy(fault)) {
        if (group_size_ == 1 && !next_.runs.empty()) return true;
        std::rethrow_exception(fault.error);
      }
      if (EndsPass(&fault) && group_size_ > 1 && !next_.runs.empty() &&
          next_.given == 0) {
        next_.cut_at = rows_;  // The error gets a job of its own.
        break;
      }
      // A resumed group cannot give the same results without all its records.
      if (EndsPass(&fault) && next_.given > 0 &&
          (group_size_ > 1 || next_.runs.empty()))
        std::rethrow_exception(fault.error);
      faulted_ = EndsPass(&fault);
      count = 1;
    }
    rows_ += count;
    next_.runs.push_back({.block = input_.block(),
                          .begin = input_.row(),
                          .end = input_.row() + count});
    input_.Advance(count);
  }
  const bool hasty = group_size_ == 1 && tasks_ahead() < hasty_jobs_;
  return !next_.runs.empty() &&
         (hasty || records_ >= wanted || IsCut() || faulted_ || input_.done());
}

Block JobStage::RunJob(const Plan& plan, const Work& work) {
  SchemaPtr fields = NoFields();
  for (const Run& run : plan.runs) {
    if (fields->empty()) fields = run.block->schema;
  }
  const auto abandoned = [&] {
    return plan.number > first_failed_ || context().stopped();
  };
  Results results = work({Collect(plan.runs, fields), plan.given, abandoned});
  // A job that was cut short must not pass for a complete one.
  if (context().stopped()) Fail(Code::kCancelled, "The pass was abandoned.");
  for (const Fault& fault : results.block.faults) {
    if (EndsPass(&fault))
      first_failed_ = std::min(first_failed_.load(), plan.number);
  }
  results.block.cursor = CursorOf(plan, results);
  return std::move(results.block);
}

std::shared_ptr<const Cursor> JobStage::CursorOf(const Plan& plan,
                                                 const Results& results) const {
  const bool one_group = group_size_ > 1;
  const std::vector<uint32_t>& sources = results.sources;
  std::vector<Progress> progress(sources.size());
  Progress now = {0, plan.given};
  for (size_t i = 0; i < sources.size(); ++i) {
    const size_t begin = one_group ? 0 : sources[i];
    const bool ends_group =
        i + 1 == sources.size() || (!one_group && sources[i + 1] != sources[i]);
    // A run that resumes must meet a fatal error again.
    if (!EndsPass(results.block.FaultAt(i))) {
      now = ends_group ? Progress{one_group ? SIZE_MAX : begin + 1, 0}
                       : Progress{begin, begin == now.rows ? now.given + 1 : 1};
    }
    progress[i] = now;
  }

  std::vector<std::pair<Position, size_t>> runs;
  runs.reserve(plan.runs.size());
  for (const Run& run : plan.runs)
    runs.emplace_back(run.block->After(run.begin), run.size());
  return MakeCursor([start = plan.start, runs = std::move(runs),
                     progress = std::move(progress), cycle = cycle_,
                     callbacks = callbacks_, one_group,
                     cut_at = plan.cut_at](size_t row) {
    const auto after = [&](size_t rows) {
      Position position = start;
      for (auto run = runs.begin(); rows > 0 && run != runs.end(); ++run) {
        const size_t count = std::min(rows, run->second);
        position = {run->first.cursor, run->first.row + count - 1};
        rows -= count;
      }
      return position.Save();
    };
    const auto [rows, given] = progress[row];
    StageState state = after(rows);
    for (int level = 0; level < callbacks; ++level) {
      StageState outer = {{{"given", {static_cast<int64_t>(given)}}}};
      outer.inputs.push_back(std::move(state));
      state = std::move(outer);
    }
    if (cut_at > 0 && given > 0)
      state.values["rows"] = {static_cast<int64_t>(cut_at)};
    // One group is held whole until its last result, and else a row at a time.
    if (cycle != nullptr && given > 0)
      NoteHeldRows(*cycle, after(one_group ? SIZE_MAX : rows + 1), state);
    return state;
  });
}

}  // namespace pipeline::internal
