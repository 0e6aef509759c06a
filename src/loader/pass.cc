#include "src/loader/pass.h"

#include <pthread.h>

#include <utility>

#include "src/base/fail.h"
#include "src/loader/delivery.h"

namespace pipeline::internal {

Pass::Pass(const Op& op, LoaderResources& resources, const StageState& state,
           const PassOptions& options)
    : context_(resources),
      input_(std::in_place, op, OpenArgs(context_, state, options)),
      // Finished batches wait on a GPU, whose memory the model needs.
      prefetch_depth_(/*may_grow=*/!context_.device()),
      last_(std::make_shared<Block>(Tombstone(nullptr))),
      driver_(StartingThread(
          [&] { return std::thread([this, &op] { Drive(op); }); })) {}

Pass::~Pass() {
  Stop();
  driver_.join();
}

void Pass::Drive(const Op& op) {
  pthread_setname_np(pthread_self(), "infeed-driver");
  std::optional<CpuTimeTracker> tracker(std::in_place, context_.profile(),
                                        context_.profile().overhead(),
                                        CpuTimeTracker::Work::kDriver);
  // Sending to a GPU may wait, which a worker must not.
  if (!context_.device()) context_.AllowSubstitutes([this] { Poll(); });
  while (true) {
    const uint64_t seen = context_.events();
    if (context_.stopped()) break;
    Poll();
    if (input_->done()) break;
    context_.HelpOrSleep(seen);
  }
  context_.Stop();
  input_.reset();
  context_.Drain();
  tracker.reset();
  // The end is announced only after all tasks have finished. Whoever sees it
  // can then join this thread without waiting for a callback, which may need a
  // lock that the consumer holds.
  {
    const std::lock_guard lock(mutex_);
    ended_ = true;
    last_->faults[0].error =
        op.info().AnnotateIfPossible(context_.aborted_by());
    if (!context_.aborted_by()) last_ = nullptr;
  }
  ready_.notify_all();
}

void Pass::Poll() noexcept {
  if (context_.stopped()) return;
  context_.BeginPollRound();
  try {
    Deliver();
  } catch (const std::exception&) {
    context_.Abort();
  }
}

bool Pass::HasRoom() {
  const std::lock_guard lock(mutex_);
  full_ = finished_.size() >= prefetch_depth_.high_water() ||
          (!finished_.empty() &&
           !context_.budget().HasRoom(Budget::Use::kResults, 0));
  if (full_) prefetch_depth_.NoteFull(finished_.size());
  return !full_;
}

bool Pass::IsAwaited() {
  const std::lock_guard lock(mutex_);
  return waiters_ > 0 || full_;
}

void Pass::Deliver() {
  bool any = false;
  while (HasRoom()) {
    BlockPtr block = input_->Next();
    if (!block || context_.aborted_by()) break;
    if (const std::optional<DeviceTarget>& device = context_.device()) {
      if (any) ready_.notify_all();  // Sending may wait for the GPU.
      block = SendToDevice(*block, *device, context_.pool());
    }
    const bool faulted = !block->faults.empty();
    Budget::Charge charge(context_.budget(), Budget::Use::kResults,
                          block->bytes());
    {
      const std::lock_guard lock(mutex_);
      finished_.push_back({std::move(block), std::move(charge)});
    }
    any = true;
    if (faulted) context_.Stop();  // No row after a fault is needed.
    if (context_.stopped()) break;
  }
  if (any && IsAwaited()) ready_.notify_all();
}

std::optional<BlockPtr> Pass::TryTake() {
  std::unique_lock lock(mutex_);
  if (finished_.empty()) {
    prefetch_depth_.NoteEmpty();
    context_.set_relaxed(false);
    return ended_ ? std::optional<BlockPtr>(last_) : std::nullopt;
  }
  BlockPtr block = std::move(finished_.front().block);
  finished_.pop_front();
  prefetch_depth_.NoteTaken(finished_.size());
  context_.set_relaxed(prefetch_depth_.relaxed());
  const bool wake = full_ && finished_.size() <= prefetch_depth_.low_water();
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

// Waking the consumer costs the driver as much as planning a small batch. So
// while blocks come fast, the consumer sleeps briefly instead, and finds
// several.
bool Pass::WaitUntil(std::chrono::steady_clock::time_point deadline) {
  constexpr std::chrono::microseconds kNap(250);
  const auto ready = [this] { return ended_ || !finished_.empty(); };
  const auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  if (blocks_come_fast_ && !ready()) {
    ready_.wait_until(lock, std::min(deadline, start + kNap),
                      [this] { return ended_ || full_; });
    if (ready()) {
      blocks_come_fast_ = finished_.size() > 1;
      return true;
    }
  }
  ++waiters_;
  const bool in_time = ready_.wait_until(lock, deadline, ready);
  --waiters_;
  blocks_come_fast_ =
      in_time && std::chrono::steady_clock::now() - start < kNap;
  return in_time;
}

}  // namespace pipeline::internal
