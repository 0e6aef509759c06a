// Moves a Feed's elements into its runner's queue, a turn at a time. Instead of
// blocking, it leaves a request that schedules it again when it finishes.

#ifndef PIPELINE_QUEUES_RUNNERS_PRODUCER_TASK_H_
#define PIPELINE_QUEUES_RUNNERS_PRODUCER_TASK_H_

#include <cstdint>
#include <memory>
#include <stop_token>

#include "src/base/task_host.h"
#include "src/queues/runners/coordinator.h"

namespace pipeline::internal {

class ProducerTask final : public FifoScheduler::Task,
                           public TaskHost,
                           public std::enable_shared_from_this<ProducerTask> {
 public:
  ProducerTask(std::shared_ptr<CoordinatorImpl> impl,
               std::shared_ptr<Runner> runner, std::unique_ptr<Feed> feed);

  bool TakeTurn() noexcept override;

  void BeginWait() override { impl_->scheduler().BeginWait(); }
  void EndWait() override { impl_->scheduler().EndWait(); }
  std::stop_token stop_token() const override {
    return runner_->stop.get_token();
  }

  const CoordinatorImpl& impl() const { return *impl_; }

 private:
  enum class Outcome : uint8_t { kMore, kParked, kEnded };

  Outcome Produce();
  // Once this is called, another thread may be running the task.
  Outcome Park(std::shared_ptr<QueueResource> queue, Request&& request,
               const std::stop_token& stop);

  const std::shared_ptr<CoordinatorImpl> impl_;
  const std::shared_ptr<Runner> runner_;
  std::unique_ptr<Feed> feed_;
  RequestPtr answer_;  // The request that it parked for.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_QUEUES_RUNNERS_PRODUCER_TASK_H_
