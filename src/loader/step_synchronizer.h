// Implements LoaderOptions::even, which ends a pass on the same step on every
// rank.
//
// Each rank holds some finished elements. When the steps last agreed on are
// used up, all ranks report how many they hold and what follows. That
// all-reduce runs on the consumer's thread, so it has a fixed order among the
// trainer's own collectives. Saved states know nothing of this: after a
// restore, the ranks simply count again.
//
// A rank holds up to 64 elements within a quarter of the memory budget, but two
// whatever their size. With a device, they wait there. With the Loader's
// `steps`, each repetition of the data ends evenly and the stream runs on. An
// all-reduce that Ctrl-C interrupts is taken up by the next call.
//
// Even::kPad's batches hold only padding values, with lengths of 0 and masks of
// false, and go through the later stages like any other. Their variable axes
// have size 1, or what the batching options make of that; BatchByLength gives
// them two rows. After a function that declares no fields, they have the sizes
// of the unsharded data's first record, which is read once for that purpose.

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

// The part that lasts from one pass to the next. The Loader's lock guards it.
class StepSynchronizer {
 public:
  // Throws InvalidArgument if the options do not fit the op.
  StepSynchronizer(const Op& op, const LoaderOptions& options,
                   std::vector<std::string> pipeline,
                   LoaderResources& resources, LoaderStats& stats);

  // Op::Length(), once the ranks are even.
  std::optional<int64_t> Length() const;
  Even even() const { return even_; }
  // From the next pass on, the trainer may know the length, though Length()
  // does not.
  void NoteCounted() { counted_ = true; }

 private:
  friend class EvenPass;

  const Op* op_;
  Even even_;
  AllReduce all_reduce_;
  Agreement agreement_;
  LoaderResources* resources_;
  LoaderStats* stats_;
  PaddingSamples samples_;
  // A trainer that knows the length never asks for an element after the last.
  // So the records that Even::kStop leaves out are counted before the last
  // step.
  bool counts_early_ = false;
  bool counted_ = false;
  bool reducing_ = false;
  std::condition_variable reduced_;
};

// Wraps one Pass. All methods need the Loader's lock.
class EvenPass {
 public:
  // `pass` starts from `position`.
  EvenPass(StepSynchronizer& synchronizer, std::shared_ptr<Pass> pass,
           Position position)
      : synchronizer_(&synchronizer),
        pass_(std::move(pass)),
        position_(std::move(position)),
        charge_(synchronizer.resources_->budget, Budget::Use::kResults) {
    if (synchronizer.counted_ && synchronizer.even_ == Even::kStop)
      synchronizer.counts_early_ = true;
  }

  // As Pass::TryTake(), but only the block's row `row` is handed over.
  std::optional<BlockPtr> TryTake(size_t& row);
  // Call this when TryTake() gives nothing. It releases the lock, and either
  // agrees with the other ranks or waits for data. False if `deadline` has
  // come.
  bool Advance(std::unique_lock<std::mutex>& lock, int64_t epoch,
               std::chrono::steady_clock::time_point deadline);

 private:
  bool full() const;
  void Charge();
  void Hold();
  BlockPtr Release(size_t& row);
  std::optional<BlockPtr> TryPaddingBatch();
  // Counts the elements that this rank leaves out. True once all are counted.
  bool CountLeft();
  void Agree(std::unique_lock<std::mutex>& lock, const RankReport& own);

  StepSynchronizer* synchronizer_;
  std::shared_ptr<Pass> pass_;
  std::shared_ptr<Pass> padding_pass_;
  Position position_;  // After the last real element.

  std::deque<BlockPtr> held_;
  size_t row_ = 0;     // In the first of them.
  int64_t ready_ = 0;  // Their remaining rows, up to a fault.
  size_t bytes_ = 0;
  Budget::Charge charge_;
  BlockPtr last_;  // The last step's block, held while the rest is counted.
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
