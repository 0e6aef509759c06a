#include "src/queues/blocking.h"

#include <algorithm>
#include <future>

#include "src/base/fail.h"
#include "src/base/forever.h"
#include "src/base/task_host.h"

namespace pipeline::internal {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kPollInterval(50);

}  // namespace

Waiter::Waiter(const Wait& wait) : wait_(&wait) {
  if (wait.timeout && *wait.timeout < kForever) {
    deadline_ = Clock::now() + *wait.timeout;
  }
  if (wait.poll) next_poll_ = Clock::now() + kPollInterval;
}

Clock::time_point Waiter::NextWakeTime() const {
  const Clock::time_point end = deadline_.value_or(Clock::now() + kForever);
  return wait_->poll ? std::min(end, next_poll_) : end;
}

bool Waiter::Stopped() const {
  const TaskHost* host = TaskHost::Current();
  return wait_->stop.stop_requested() ||
         (host != nullptr && host->stop_token().stop_requested());
}

bool Waiter::GivesUp() const {
  if (Stopped() || (deadline_ && Clock::now() >= *deadline_)) return true;
  if (wait_->poll && Clock::now() >= next_poll_) {
    wait_->poll();
    next_poll_ = Clock::now() + kPollInterval;
  }
  return false;
}

void Waiter::Check(const QueueCore& core, const OpInfo& op) const {
  if (GivesUp()) ThrowGaveUp(core, op);
}

void Waiter::Await(QueueCore& core, const RequestPtr& request,
                   const OpInfo& op) const {
  const WaitScope scope;
  const auto finish = std::make_shared<std::promise<void>>();
  const std::future<void> finished = finish->get_future();
  request->on_finish = [finish] { finish->set_value(); };
  core.Start(request);
  const auto give_up = [&] { core.GiveUp(request); };
  const std::stop_callback on_stop(wait_->stop, give_up);
  const std::stop_callback on_host_stop(scope.stop_token(), give_up);

  std::exception_ptr interrupt;
  while (finished.wait_until(NextWakeTime()) != std::future_status::ready) {
    try {
      if (!GivesUp()) continue;
    } catch (const std::exception&) {
      interrupt = std::current_exception();
    }
    give_up();
    finished.wait();
    break;
  }

  if (interrupt) {
    // The caller will never see what a dequeue took in the meantime.
    if (!request->runs.empty()) core.PutBack(std::move(request->runs));
    std::rethrow_exception(interrupt);
  }
  if (request->result == Request::Result::kGaveUp) ThrowGaveUp(core, op);
}

void Waiter::ThrowGaveUp(const QueueCore& core, const OpInfo& op) const {
  if (Stopped())
    throw op.Annotate(Error(Code::kCancelled, "The wait was stopped."));
  const std::chrono::duration<double> limit = wait_->timeout.value_or(kForever);
  throw op.Annotate(Error(
      Code::kDeadlineExceeded,
      fmt::format("Still waiting after {} s, with {} elements in the queue.",
                  limit.count(), core.size())));
}

}  // namespace pipeline::internal
