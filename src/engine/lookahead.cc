#include "src/engine/lookahead.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <utility>

namespace pipeline::internal {

struct Lookahead::Slot {
  Slot(const Budget& budget, Budget::Use use, size_t bytes)
      : charge(budget, use, bytes) {}

  bool missed = false;  // It was asked for before it was done.
  Budget::Charge charge;
  std::function<Block()> task;
  BlockPtr block;
  std::exception_ptr error;
  std::atomic<bool> done = false;
};

void Lookahead::Launch(size_t expected_bytes, std::function<Block()> task,
                       When when) {
  slots_.push_back(std::make_shared<Slot>(budget_, use_, expected_bytes));
  slots_.back()->task = std::move(task);
  auto run = [slot = slots_.back()] {
    const std::function<Block()> make = std::exchange(slot->task, nullptr);
    try {
      slot->block = std::make_shared<const Block>(make());
      slot->charge.Set(slot->block->bytes());
    } catch (...) {
      slot->error = std::current_exception();
    }
    slot->done.store(true, std::memory_order_release);
  };
  if (when == When::kNow) return run();
  context_->Launch(std::move(run), executor_.get(), when == When::kFirst);
}

BlockPtr Lookahead::Pop() {
  if (slots_.empty()) return nullptr;
  if (!slots_.front()->done.load(std::memory_order_acquire)) {
    slots_.front()->missed = true;
    return nullptr;
  }
  if (const CpuTimeTracker* tracker = CpuTimeTracker::Current()) {
    tracker->meter().slots.Add(std::ssize(slots_));
    tracker->meter().ready_slots.Add(
        std::count_if(slots_.begin(), slots_.end(), [](const auto& each) {
          return !each->missed && each->done.load(std::memory_order_relaxed);
        }));
  }
  const std::shared_ptr<Slot> slot = std::move(slots_.front());
  slots_.pop_front();
  slot->charge.Set(0);
  if (slot->error) std::rethrow_exception(slot->error);
  return std::move(slot->block);
}

bool Lookahead::busy() const {
  return !slots_.empty() &&
         !slots_.back()->done.load(std::memory_order_acquire);
}

}  // namespace pipeline::internal
