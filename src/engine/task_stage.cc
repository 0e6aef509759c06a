#include "src/engine/task_stage.h"

#include <algorithm>
#include <utility>

namespace pipeline::internal {

TaskStage::TaskStage(const OpenArgs& args, int threads)
    : context_(&args.context),
      epoch_(args.order.epoch),
      depth_(2 * (threads > 0 ? threads : args.context.threads()) + 2),
      lookahead_(
          args.context, args.budget(), Budget::Use::kResults,
          threads > 0 ? args.context.BlockingThreads(threads) : nullptr) {}

BlockPtr TaskStage::Next() {
  Refill(true);
  BlockPtr block = lookahead_.Pop();
  if (block) {
    // Tombstones do not show how large the next rows will be.
    if (!result_bytes_ || block->faults.empty() ||
        block->faults.size() < block->rows()) {
      result_bytes_ = block->bytes();
      result_rows_ = block->rows();
    }
    Refill(false);
  }
  return block;
}

void TaskStage::ReserveRoom() {
  constexpr size_t kMaxTaskBytes = size_t{2} << 20;
  reserved_bytes_ = budget().limit() / 8;
  task_bytes_ =
      std::min(kMaxTaskBytes,
               reserved_bytes_ / std::max<size_t>(2 * context_->threads(), 4));
}

size_t TaskStage::RowsPerTask(const Block& input) const {
  constexpr size_t kMaxRows = 64;
  // The work grows with the input too, however small the result.
  constexpr size_t kMaxInput = size_t{256} << 10;
  if (result_bytes_.value_or(0) == 0) return 1;
  return std::clamp<size_t>(
      task_bytes_ * result_rows_ / *result_bytes_, 1,
      std::min(kMaxRows, kMaxInput * input.rows() / input.bytes() + 1));
}

bool TaskStage::HasRoom(size_t bytes) const {
  // One task at a time until it is known how much memory a result takes.
  if (!result_bytes_) return lookahead_.size() == 0;
  constexpr size_t kRelaxedDepth = 2;
  const size_t tasks = lookahead_.size();
  if (context_->relaxed() && tasks >= kRelaxedDepth && reserved_bytes_ == 0)
    return false;
  // Reserved room allows more tasks, to last while the driver fills a batch.
  return lookahead_.HasRoom(depth_, bytes) ||
         (tasks < 4 * depth_ && (tasks + 1) * bytes < reserved_bytes_);
}

void TaskStage::Refill(bool awaited) {
  const size_t bytes = std::max(result_bytes_.value_or(0), task_bytes_);
  // A single task is normally allowed over the budget, but a mix may have
  // thousands of stages.
  if (!awaited && budget().PartLacksRoom(Budget::Use::kResults, bytes)) return;
  while (!failed_ && HasRoom(bytes)) {
    std::function<Block()> task;
    try {
      task = PlanTask();
    } catch (const std::exception&) {
      // The error must not overtake the tasks that were planned before it.
      task = [error = std::current_exception()]() -> Block {
        std::rethrow_exception(error);
      };
      failed_ = true;
    }
    if (!task) break;
    // A result that is needed now goes ahead of upstream's read-ahead.
    using enum Lookahead::When;
    const auto when = lookahead_.size() == 0 ? kFirst : kInTurn;
    lookahead_.Launch(bytes, std::move(task),
                      std::exchange(at_once_, false) ? kNow : when);
  }
  if (!failed_) Gather();
}

}  // namespace pipeline::internal
