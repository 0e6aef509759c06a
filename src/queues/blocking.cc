#include "src/queues/blocking.h"

#include <condition_variable>
#include <mutex>

#include "src/core/fail.h"

namespace pipeline::internal {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kPollInterval(50);
constexpr std::chrono::hours kForever(24 * 365 * 100);

class Latch {
 public:
  void Open() {
    {
      const std::lock_guard lock(mutex_);
      open_ = true;
    }
    opened_.notify_one();
  }

  bool WaitUntil(Clock::time_point time) {
    std::unique_lock lock(mutex_);
    return opened_.wait_until(lock, time, [this] { return open_; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable opened_;
  bool open_ = false;
};

}  // namespace

Waiter::Waiter(const Wait& wait) : wait_(&wait) {
  if (wait.timeout && *wait.timeout < kForever) {
    deadline_ = Clock::now() + *wait.timeout;
  }
}

void Waiter::Await(QueueCore& core, const RequestPtr& request,
                   const OpInfo& op) const {
  const auto latch = std::make_shared<Latch>();
  request->on_finish = [latch] { latch->Open(); };
  core.Start(request);
  const std::stop_callback on_stop(wait_->stop, [&] { core.GiveUp(request); });

  const Clock::time_point never = Clock::now() + kForever;
  const Clock::time_point end = deadline_.value_or(never);
  std::exception_ptr interrupt;
  while (!latch->WaitUntil(
      wait_->poll ? std::min(end, Clock::now() + kPollInterval) : end)) {
    try {
      if (Clock::now() < end) {
        if (wait_->poll) wait_->poll();
        continue;
      }
    } catch (const std::exception&) {
      interrupt = std::current_exception();
    }
    core.GiveUp(request);
    latch->WaitUntil(never);
    break;
  }

  if (interrupt) {
    // The caller will never see what a dequeue took in the meantime.
    if (!request->plan.empty()) core.PutBack(std::move(request->plan));
    std::rethrow_exception(interrupt);
  }
  if (request->result != Request::Result::kGaveUp) return;
  if (wait_->stop.stop_requested()) {
    throw op.Blame(Error(Code::kCancelled, "The wait was stopped."));
  }
  const std::chrono::duration<double> limit = wait_->timeout.value_or(kForever);
  throw op.Blame(Error(
      Code::kDeadlineExceeded,
      fmt::format("Still waiting after {} s, with {} elements in the queue.",
                  limit.count(), core.size())));
}

}  // namespace pipeline::internal
