#include "src/queues/runners/coordinator.h"

#include <algorithm>
#include <utility>

#include "src/base/fail.h"
#include "src/base/task_host.h"
#include "src/queues/runners/producer_task.h"

namespace pipeline::internal {

CoordinatorImpl::CoordinatorImpl(std::shared_ptr<Executor> executor)
    : scheduler_(std::make_shared<FifoScheduler>(std::move(executor))) {}

void CoordinatorImpl::Start(std::shared_ptr<QueueResource> queue,
                            std::vector<std::unique_ptr<Feed>>& feeds) {
  scheduler_->Open();
  const auto runner = std::make_shared<Runner>();
  runner->queue = std::move(queue);
  runner->producers = feeds.size();
  std::vector<std::shared_ptr<FifoScheduler::Task>> tasks;
  for (std::unique_ptr<Feed>& feed : std::exchange(feeds, {})) {
    if (auto input = feed->input()) runner->inputs.push_back(std::move(input));
    tasks.push_back(std::make_shared<ProducerTask>(shared_from_this(), runner,
                                                   std::move(feed)));
  }
  {
    Lock lock(mutex_);
    runners_.push_back(runner);
    if (halted_ || (stopping_ && !ReadsFailedQueue(*runner)))
      Halt(lock, {runner});
  }
  for (auto& task : tasks) scheduler_->Post(std::move(task));
}

// Such a runner is left running so that it passes the error on, even if it
// starts after the error.
bool CoordinatorImpl::ReadsFailedQueue(const Runner& runner) const {
  return std::any_of(
      runner.inputs.begin(), runner.inputs.end(), [this](const auto& input) {
        return input->core().error() ||
               std::any_of(
                   runners_.begin(), runners_.end(),
                   [&](const auto& other) { return other->queue == input; });
      });
}

void CoordinatorImpl::RequestStop(std::exception_ptr error) {
  Lock lock(mutex_);
  if (!error_) error_ = std::move(error);
  halted_ = true;
  Halt(lock, Runners(runners_));
}

void CoordinatorImpl::OnError(Runner& runner, const std::exception_ptr& error) {
  Lock lock(mutex_);
  // An error after a stop is most likely caused by the stop.
  if (halted_ || runner.stop.stop_requested()) return;
  if (!error_) error_ = error;
  if (!runner.error) runner.error = error;
  Halt(lock, stopping_ ? Runners() : NotFedBy(runner));
  runner.stop.request_stop();
}

CoordinatorImpl::Runners CoordinatorImpl::NotFedBy(const Runner& failed) const {
  Runners rest = runners_;
  std::vector<const QueueResource*> fed = {failed.queue.get()};
  for (size_t i = 0; i < fed.size(); ++i) {
    std::erase_if(rest, [&](const std::shared_ptr<Runner>& runner) {
      if (runner.get() == &failed) return true;
      const bool reads =
          std::any_of(runner->inputs.begin(), runner->inputs.end(),
                      [&](const auto& input) { return input.get() == fed[i]; });
      if (reads) fed.push_back(runner->queue.get());
      return reads;
    });
  }
  return rest;
}

void CoordinatorImpl::Halt(Lock& lock, const Runners& runners) {
  stopping_ = true;
  std::vector<std::exception_ptr> errors;
  for (const auto& runner : runners) {
    if (!runner->error && runner->producers > 0) runner->error = error_;
    errors.push_back(runner->error);
  }
  lock.unlock();
  stop_.request_stop();
  for (const auto& runner : runners) runner->stop.request_stop();
  for (size_t i = 0; i < runners.size(); ++i) {
    runners[i]->queue->core().Cancel(errors[i]);
  }
  // Under the lock, so that a waiter cannot miss it.
  lock.lock();
  changed_.notify_all();
  lock.unlock();
}

void CoordinatorImpl::OnEnd(const std::shared_ptr<Runner>& runner) {
  Lock lock(mutex_);
  if (--runner->producers > 0) return;
  const std::exception_ptr error = runner->error;
  const bool cancel = error || halted_;
  lock.unlock();
  if (cancel) {
    runner->queue->core().Cancel(error);
  } else {
    runner->queue->core().Start(std::make_shared<Request>(
        Request{.kind = Request::Kind::kClose, .on_finish = [] {}}));
  }
  lock.lock();
  std::erase(runners_, runner);
  changed_.notify_all();
}

template <typename Condition>
bool CoordinatorImpl::WaitUntil(Lock& lock, const Waiter& waiter,
                                const Condition& condition) {
  while (!changed_.wait_until(lock, waiter.stop_token(), waiter.NextWakeTime(),
                              condition)) {
    lock.unlock();
    const bool gives_up = waiter.GivesUp();
    lock.lock();
    if (gives_up) return condition();
  }
  return true;
}

bool CoordinatorImpl::WaitForStop(const Wait& wait) {
  const WaitScope scope;
  Lock lock(mutex_);
  return WaitUntil(lock, Waiter(wait),
                   [this] { return stop_.stop_requested(); });
}

void CoordinatorImpl::Join(const Wait& wait) {
  if (IsCaller()) {
    Fail(Code::kFailedPrecondition,
         "A producer cannot join its own Coordinator, which waits for it.");
  }
  const Waiter waiter(wait);
  const WaitScope scope;
  Lock lock(mutex_);
  // After an error, nobody may be left to empty the queues.
  const auto must_halt = [this] { return error_ && !halted_; };
  while (!runners_.empty()) {
    if (!WaitUntil(lock, waiter,
                   [&] { return runners_.empty() || must_halt(); })) {
      Fail(wait.stop.stop_requested() ? Code::kCancelled
                                      : Code::kDeadlineExceeded,
           "Gave up waiting for the producers of {}.",
           internal::Join(runners_, [](const auto& runner) {
             return runner->queue->info().name;
           }));
    }
    if (must_halt()) {
      halted_ = true;
      Halt(lock, Runners(runners_));
      lock.lock();
    }
  }
  if (error_) std::rethrow_exception(error_);
}

void CoordinatorImpl::Shutdown() {
  RequestStop(nullptr);
  Lock lock(mutex_);
  changed_.wait(lock, [this] { return runners_.empty(); });
  lock.unlock();
  scheduler_->Close();
}

bool CoordinatorImpl::IsCaller() const {
  const auto* task = dynamic_cast<const ProducerTask*>(TaskHost::Current());
  return task != nullptr && &task->impl() == this;
}

}  // namespace pipeline::internal
