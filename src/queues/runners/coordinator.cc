#include "src/queues/runners/coordinator.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "src/base/fail.h"
#include "src/base/task_host.h"

namespace pipeline::internal {
namespace {

// A turn ends at whichever comes first.
constexpr int kElementsPerTurn = 64;
constexpr std::chrono::milliseconds kTurnTime(1);

// Moves a Feed's elements into its runner's queue, a turn at a time. Instead of
// blocking, it leaves a request that schedules it again when it finishes.
class ProducerTask final : public FifoScheduler::Task,
                           public TaskHost,
                           public std::enable_shared_from_this<ProducerTask> {
 public:
  ProducerTask(std::shared_ptr<CoordinatorImpl> impl,
               std::shared_ptr<Runner> runner, std::unique_ptr<Feed> feed)
      : impl_(std::move(impl)),
        runner_(std::move(runner)),
        feed_(std::move(feed)) {}

  bool TakeTurn() noexcept override {
    const HostScope scope(*this);
    try {
      const Outcome outcome = Produce();
      if (outcome != Outcome::kEnded) return outcome == Outcome::kMore;
    } catch (...) {
      impl_->OnError(*runner_, std::current_exception());
    }
    feed_.reset();
    impl_->OnEnd(runner_);
    return false;
  }

  void BeginWait() override { impl_->scheduler().BeginWait(); }
  void EndWait() override { impl_->scheduler().EndWait(); }
  std::stop_token stop_token() const override {
    return runner_->stop.get_token();
  }

  const CoordinatorImpl& impl() const { return *impl_; }

 private:
  using Clock = std::chrono::steady_clock;
  enum class Outcome : uint8_t { kMore, kParked, kEnded };

  Outcome Produce() {
    QueueResource& output = *runner_->queue;
    RequestPtr answer = std::move(answer_);
    if (answer && answer->kind == Request::Kind::kEnqueue) answer.reset();
    if (runner_->stop.stop_requested() || output.core().closed()) {
      if (answer && !answer->runs.empty()) {
        feed_->input()->core().PutBack(std::move(answer->runs));
      }
      return Outcome::kEnded;
    }
    const auto end = Clock::now() + kTurnTime;
    for (int i = 0; i < kElementsPerTurn; ++i) {
      Feed::Action action =
          feed_->Next(output, std::exchange(answer, nullptr).get());
      if (auto* request = std::get_if<Request>(&action)) {
        return Park(feed_->input(), std::move(*request), stop_token());
      }
      Run* run = std::get_if<Run>(&action);
      if (run == nullptr) return Outcome::kEnded;
      if (!output.core().TryEnqueue(*run)) {
        // With no stop token, another producer's error cannot lose it.
        return Park(runner_->queue,
                    {.kind = Request::Kind::kEnqueue, .run = std::move(*run)},
                    {});
      }
      if (runner_->stop.stop_requested() || Clock::now() >= end) break;
    }
    return Outcome::kMore;
  }

  // Once this is called, another thread may be running the task.
  Outcome Park(std::shared_ptr<QueueResource> queue, Request&& request,
               const std::stop_token& stop) {
    StartStoppable(std::move(queue), std::move(request), stop,
                   [self = shared_from_this()](RequestPtr finished) {
                     self->answer_ = std::move(finished);
                     self->impl_->scheduler().Post(self);
                   });
    return Outcome::kParked;
  }

  const std::shared_ptr<CoordinatorImpl> impl_;
  const std::shared_ptr<Runner> runner_;
  std::unique_ptr<Feed> feed_;
  RequestPtr answer_;  // The request that it parked for.
};

}  // namespace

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
  return std::ranges::any_of(runner.inputs, [this](const auto& input) {
    return input->core().error() ||
           std::ranges::count(runners_, input, &Runner::queue) > 0;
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
      const bool reads = std::ranges::any_of(
          runner->inputs,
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
