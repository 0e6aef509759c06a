#include "src/queues/runners/producer_task.h"

#include <chrono>
#include <utility>

#include "src/queues/stoppable.h"

namespace pipeline::internal {
namespace {

using Clock = std::chrono::steady_clock;

// A turn ends at whichever comes first.
constexpr int kElementsPerTurn = 64;
constexpr std::chrono::milliseconds kTurnTime(1);

}  // namespace

ProducerTask::ProducerTask(std::shared_ptr<CoordinatorImpl> impl,
                           std::shared_ptr<Runner> runner,
                           std::unique_ptr<Feed> feed)
    : impl_(std::move(impl)),
      runner_(std::move(runner)),
      feed_(std::move(feed)) {}

bool ProducerTask::TakeTurn() noexcept {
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

ProducerTask::Outcome ProducerTask::Produce() {
  QueueResource& output = *runner_->queue;
  RequestPtr answer = std::move(answer_);
  if (answer && answer->kind == Request::Kind::kEnqueue) answer.reset();
  if (runner_->stop.stop_requested() || output.core().closed()) {
    if (answer && !answer->runs.empty()) {
      feed_->input()->core().PutBack(std::move(answer->runs));
    }
    return Outcome::kEnded;
  }
  const Clock::time_point end = Clock::now() + kTurnTime;
  for (int i = 0; i < kElementsPerTurn; ++i) {
    Feed::Action action =
        feed_->Next(output, std::exchange(answer, nullptr).get());
    if (auto* request = std::get_if<Request>(&action)) {
      return Park(feed_->input(), std::move(*request), stop_token());
    }
    Run* run = std::get_if<Run>(&action);
    if (run == nullptr) return Outcome::kEnded;
    if (!output.core().TryEnqueue(*run)) {
      // With no stop token, another producer's error cannot lose this element.
      return Park(runner_->queue,
                  {.kind = Request::Kind::kEnqueue, .run = std::move(*run)},
                  {});
    }
    if (runner_->stop.stop_requested() || Clock::now() >= end) break;
  }
  return Outcome::kMore;
}

ProducerTask::Outcome ProducerTask::Park(std::shared_ptr<QueueResource> queue,
                                         Request&& request,
                                         const std::stop_token& stop) {
  StartStoppable(std::move(queue), std::move(request), stop,
                 [self = shared_from_this()](RequestPtr finished) {
                   self->answer_ = std::move(finished);
                   self->impl_->scheduler().Post(self);
                 });
  return Outcome::kParked;
}

}  // namespace pipeline::internal
