// The base of stages that must look at their rows one by one and in order. That
// is too much for the driver, so it takes some blocks from the input, and a
// task plans what becomes of them. Only one such task runs at a time.

#ifndef PIPELINE_STAGES_BATCH_SERIAL_REGROUP_H_
#define PIPELINE_STAGES_BATCH_SERIAL_REGROUP_H_

#include <atomic>
#include <cstddef>
#include <deque>
#include <exception>

#include "src/engine/row_feed.h"
#include "src/stages/batch/regroup.h"

namespace pipeline::internal {

// The blocks that the driver has taken from an input, for a task to read.
class FetchedBlocks {
 public:
  FetchedBlocks(const Op& op, const OpenArgs& args) : input_(op, args) {}

  // For the driver. Takes the blocks that are ready, until `max_bytes` wait.
  // Returns how many rows wait.
  size_t Fetch(size_t max_bytes);

  BlockPtr Next();
  bool done() const { return ended_ && blocks_.empty(); }

 private:
  Input input_;
  std::deque<BlockPtr> blocks_;
  size_t rows_ = 0;
  size_t bytes_ = 0;
  bool ended_ = false;
};

class SerialRegroupStage : public RegroupStage {
 protected:
  using Feed = BasicRowFeed<FetchedBlocks>;

  SerialRegroupStage(const Op& op, const OpenArgs& args, const Op& feeder,
                     const OpenArgs& feeder_args)
      : RegroupStage(op, args), input_(feeder, feeder_args) {}

  // Only for Plan() and planned_all(). Those never run at the same time, but
  // Plan() may run on any thread. It gives null once it needs more input.
  Feed& input() { return input_; }
  const Feed& input() const { return input_; }

 private:
  Task PlanTask() final;
  bool exhausted() const final { return planned_last_; }
  bool busy() const { return busy_.load(std::memory_order_acquire); }
  // Starts a round of planning, unless there is nothing new to plan.
  bool StartRound();
  void PlanRound();

  Feed input_;
  std::deque<Task> planned_;
  bool planned_last_ = false;
  bool in_tasks_ = false;  // Whether the latest rows were enough for one.
  // While it is set, the round's task owns the input, all that Plan() uses, and
  // the members below.
  std::atomic<bool> busy_ = false;
  std::deque<Task> round_;
  std::exception_ptr failure_;  // What Plan() threw, after those tasks.
  bool needs_input_ = false;
  bool saw_end_ = false;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_BATCH_SERIAL_REGROUP_H_
