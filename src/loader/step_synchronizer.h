// LoaderOptions::even: a Pass that ends on the same step on every rank.
//
// Each rank holds some finished elements. When the steps last agreed on are
// spent, all ranks say how many they hold and what follows those. That happens
// on the consumer's thread, and so in one order with the trainer's collectives.
// A state needs to know none of this: after a restore, ranks just count again.

#ifndef PIPELINE_LOADER_STEP_SYNCHRONIZER_H_
#define PIPELINE_LOADER_STEP_SYNCHRONIZER_H_

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/loader.h"
#include "src/loader/agreement.h"
#include "src/loader/pass.h"

namespace pipeline::internal {

// What lasts from one pass to the next. The Loader's lock guards it.
class StepSynchronizer {
 public:
  // Throws InvalidArgument if the options do not fit the op.
  StepSynchronizer(const Op& op, const LoaderOptions& options,
                   std::vector<std::string> pipeline,
                   LoaderResources& resources, LoaderStats& stats);

  // Op::Length(), once the ranks are even.
  std::optional<int64_t> Length() const;

 private:
  friend class EvenPass;

  const Op* op_;
  Even even_;
  AllReduce all_reduce_;
  Agreement agreement_;
  LoaderResources* resources_;
  LoaderStats* stats_;
  PaddingSamples samples_;
  // A trainer that knows the length never asks beyond the last step, so what
  // Even::kStop leaves is counted before that step.
  bool counts_early_ = false;
  bool reducing_ = false;
  std::condition_variable reduced_;
};

// All methods need the Loader's lock.
class EvenPass {
 public:
  // `pass` starts from `position`.
  EvenPass(StepSynchronizer& synchronizer, std::shared_ptr<Pass> pass,
           Position position)
      : synchronizer_(&synchronizer),
        pass_(std::move(pass)),
        position_(std::move(position)),
        charge_(synchronizer.resources_->budget, Budget::Use::kResults) {}

  // As Pass::TryTake(), but only the block's row `row` is handed over.
  std::optional<BlockPtr> TryTake(size_t& row);
  // Once that has given nothing: agrees with the other ranks, or else waits for
  // data, without the lock. False if it has waited until `deadline`.
  bool Advance(std::unique_lock<std::mutex>& lock, int64_t epoch,
               std::chrono::steady_clock::time_point deadline);

 private:
  bool full() const;
  void Charge();
  void Hold();
  BlockPtr Release(size_t& row);
  std::optional<BlockPtr> TryPaddingBatch();
  // True when all that this rank leaves has been counted.
  bool CountLeft();
  void Agree(std::unique_lock<std::mutex>& lock, const RankReport& own);

  StepSynchronizer* synchronizer_;
  std::shared_ptr<Pass> pass_;
  std::shared_ptr<Pass> padding_pass_;
  Position position_;  // After the last real element.

  std::deque<BlockPtr> held_;
  size_t row_ = 0;     // In the first of them.
  int64_t ready_ = 0;  // Their rows that are left, up to a fault.
  size_t bytes_ = 0;
  Budget::Charge charge_;
  BlockPtr last_;  // The last step's, while what follows it is counted.
  size_t last_row_ = 0;
  DataStatus status_ = DataStatus::kMore;
  std::exception_ptr fault_;

  int64_t step_ = 0;
  StepDecision decision_;  // Its steps count down.
  std::optional<std::chrono::steady_clock::time_point> steps_ran_out_at_;
  std::vector<int64_t> report_;  // Kept if the all-reduce is interrupted.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_STEP_SYNCHRONIZER_H_
