// Turns a queue's requests into calls that wait.

#ifndef PIPELINE_QUEUES_BLOCKING_H_
#define PIPELINE_QUEUES_BLOCKING_H_

#include <chrono>
#include <optional>
#include <stop_token>

#include "pipeline/queue.h"
#include "src/data/op_info.h"
#include "src/queues/queue_core.h"

namespace pipeline::internal {

// A Wait whose timeout has begun to run. It may cover several requests.
class Waiter {
 public:
  explicit Waiter(const Wait& wait);

  // Starts the request and waits for it. If it gives up, this throws
  // DeadlineExceeded, Cancelled or the poll function's exception.
  void Await(QueueCore& core, const RequestPtr& request,
             const OpInfo& op) const;

  // Throws likewise, if a wait would give up now.
  void Check(const QueueCore& core, const OpInfo& op) const;

  // To wait for something else, sleep until NextWakeTime() or a stop, and then
  // call GivesUp(). That also runs the poll function when it is due.
  std::chrono::steady_clock::time_point NextWakeTime() const;
  const std::stop_token& stop_token() const { return wait_->stop; }
  bool GivesUp() const;

 private:
  [[noreturn]] void ThrowGaveUp(const QueueCore& core, const OpInfo& op) const;
  bool Stopped() const;

  const Wait* wait_;
  std::optional<std::chrono::steady_clock::time_point> deadline_;
  mutable std::chrono::steady_clock::time_point next_poll_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_QUEUES_BLOCKING_H_
