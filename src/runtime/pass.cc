#include "src/runtime/pass.h"

#include <pthread.h>

#include <utility>

#include "src/runtime/delivery.h"

namespace pipeline::internal {
namespace {

// The driver sleeps at the first mark and is woken at the second, so that one
// wake-up of the pool serves several blocks.
constexpr size_t kHighWater = 4;
constexpr size_t kLowWater = 2;

}  // namespace

Pass::Pass(const Op& op, Facilities& facilities, int64_t epoch,
           const StageState& state, BlankSamples* blank)
    : context_(facilities, epoch),
      input_(std::in_place, op,
             OpenArgs{.context = context_, .state = state, .blank = blank}),
      last_(std::make_shared<Block>(Tombstone(nullptr))),
      driver_([this, &op] { Drive(op); }) {}

Pass::~Pass() {
  Stop();
  driver_.join();
}

void Pass::Drive(const Op& op) {
  pthread_setname_np(pthread_self(), "infeed-driver");
  std::optional<Timesheet> sheet(std::in_place, context_.profile(),
                                 context_.profile().overhead(),
                                 Timesheet::Work::kDriver);
  try {
    while (true) {
      sheet->NextRound();
      const uint64_t seen = context_.events();
      if (context_.stopped()) break;
      Deliver();
      if (input_->done()) break;
      context_.HelpOrSleep(seen);
    }
  } catch (const std::exception&) {
    context_.Abort();
  }
  context_.Stop();
  input_.reset();
  context_.Drain();
  sheet.reset();
  // Only now, so that whoever sees the end can join this thread without waiting
  // for a callback, which may need a lock that the consumer holds.
  {
    const std::lock_guard lock(mutex_);
    ended_ = true;
    last_->faults[0].error = op.info().BlameIfPossible(context_.aborted_by());
    if (!context_.aborted_by()) last_ = nullptr;
  }
  ready_.notify_all();
}

bool Pass::HasRoom() {
  const std::lock_guard lock(mutex_);
  full_ = finished_.size() >= kHighWater ||
          (!finished_.empty() &&
           !context_.budget().HasRoom(Budget::Share::kResults, 0));
  return !full_;
}

void Pass::Deliver() {
  bool any = false;
  while (HasRoom()) {
    BlockPtr block = input_->Next();
    if (!block || context_.aborted_by()) break;
    if (const Delivery* delivery = context_.delivery()) {
      if (any) ready_.notify_all();  // Sending may wait for the GPU.
      block = delivery->Send(*block, context_.pool());
    }
    const bool faulted = !block->faults.empty();
    Budget::Charge charge(context_.budget(), Budget::Share::kResults,
                          block->bytes());
    {
      const std::lock_guard lock(mutex_);
      finished_.push_back({std::move(block), std::move(charge)});
    }
    any = true;
    if (faulted) context_.Stop();  // Nobody gets past a fault.
    if (context_.stopped()) break;
  }
  if (any) ready_.notify_all();
}

std::optional<BlockPtr> Pass::TryTake() {
  std::unique_lock lock(mutex_);
  if (finished_.empty()) {
    return ended_ ? std::optional<BlockPtr>(last_) : std::nullopt;
  }
  BlockPtr block = std::move(finished_.front().block);
  finished_.pop_front();
  const bool wake = full_ && finished_.size() <= kLowWater;
  if (wake) full_ = false;
  lock.unlock();
  if (wake) context_.Wake();
  return block;
}

bool Pass::has_block() {
  const std::lock_guard lock(mutex_);
  return !finished_.empty() || (ended_ && last_);
}

bool Pass::exhausted() {
  const std::lock_guard lock(mutex_);
  return ended_ && finished_.empty() && !last_;
}

bool Pass::WaitUntil(std::chrono::steady_clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  return ready_.wait_until(lock, deadline,
                           [this] { return ended_ || !finished_.empty(); });
}

}  // namespace pipeline::internal
