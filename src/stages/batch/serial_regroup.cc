#include "src/stages/batch/serial_regroup.h"

#include <utility>

namespace pipeline::internal {
namespace {

constexpr size_t kRoundBytes = size_t{4} << 20;
// With fewer rows, a task would cost more than it saves.
constexpr size_t kMinRoundRowsForTask = 512;
// One long record may fill any number of packs.
constexpr size_t kMaxTasksPerRound = 64;

}  // namespace

size_t FetchedBlocks::Fetch(size_t max_bytes) {
  while (bytes_ < max_bytes) {
    BlockPtr block = input_.Next();
    if (!block) break;
    rows_ += block->rows();
    bytes_ += block->bytes();
    blocks_.push_back(std::move(block));
    // Small blocks are planned as they come, and nothing is needed past an
    // error.
    if (rows_ < kMinRoundRowsForTask || !blocks_.back()->faults.empty()) break;
  }
  ended_ = input_.done();
  return rows_;
}

BlockPtr FetchedBlocks::Next() {
  if (blocks_.empty()) return nullptr;
  BlockPtr block = std::move(blocks_.front());
  blocks_.pop_front();
  rows_ -= block->rows();
  bytes_ -= block->bytes();
  return block;
}

RegroupStage::Task SerialRegroupStage::PlanTask() {
  while (planned_.empty()) {
    if (busy()) return nullptr;
    planned_.swap(round_);
    if (planned_.empty() && failure_) std::rethrow_exception(failure_);
    // After a round in a task, the next is planned while this one is given out.
    if (!planned_.empty() && !in_tasks_) break;
    try {
      if (StartRound() || !planned_.empty()) continue;
    } catch (const std::exception&) {
      failure_ = std::current_exception();  // It follows the planned tasks.
      continue;
    }
    planned_last_ = RegroupStage::exhausted();
    return nullptr;
  }
  Task task = std::move(planned_.front());
  planned_.pop_front();
  return task;
}

bool SerialRegroupStage::StartRound() {
  if (failure_ || RegroupStage::exhausted() || context().stopped())
    return false;
  if (needs_input_) {
    FetchedBlocks& blocks = input_.blocks();
    const size_t rows = blocks.Fetch(budget().BlockBytes(kRoundBytes, 32));
    if (rows == 0 && (!blocks.done() || std::exchange(saw_end_, true)))
      return false;
    if (rows > 0) in_tasks_ = rows >= kMinRoundRowsForTask;
  }
  if (!in_tasks_) {
    PlanRound();
    return true;
  }
  busy_ = true;
  try {
    context().Launch([this] { PlanRound(); }, nullptr, /*first=*/true);
  } catch (...) {
    busy_ = false;
    throw;
  }
  return true;
}

void SerialRegroupStage::PlanRound() {
  try {
    needs_input_ = false;
    while (!needs_input_ && round_.size() < kMaxTasksPerRound) {
      Task task = RegroupStage::PlanTask();
      needs_input_ = !task;
      if (task) round_.push_back(std::move(task));
    }
  } catch (...) {
    failure_ = std::current_exception();
  }
  busy_.store(false, std::memory_order_release);
}

}  // namespace pipeline::internal
