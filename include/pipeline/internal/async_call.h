// The part of <pipeline/asio.h> that needs no Boost. It is no part of the
// public API, and may change.

#ifndef PIPELINE_INTERNAL_ASYNC_CALL_H_
#define PIPELINE_INTERNAL_ASYNC_CALL_H_

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <stop_token>

#include "pipeline/queue.h"
#include "pipeline/tensor.h"

namespace pipeline::internal {

// A call of one of a queue's methods.
struct AsyncCall {
  enum class Method : uint8_t {
    kEnqueue,
    kEnqueueMany,
    kDequeue,
    kDequeueMany,
    kDequeueUpTo,
    kClose,
  };

  Queue queue;
  Method method;
  std::stop_token stop{};
  Tuple elements{};
  int64_t count = 1;
  DequeueOptions dequeue_options{};
  CloseOptions close_options{};
};

// A call that has finished. Elements that it took go back to the queue unless
// Take() is called.
class AsyncResult {
 public:
  struct State;

  explicit AsyncResult(std::unique_ptr<State> state);
  AsyncResult(AsyncResult&&) noexcept;
  ~AsyncResult();

  // Fills and returns a dequeue's result, or sets `error`. Once only.
  std::optional<Tuple> Take(std::exception_ptr& error);

 private:
  std::unique_ptr<State> state_;
};

class AsyncHandler {
 public:
  virtual ~AsyncHandler() = default;
  // Has the handler run later, never in this call.
  virtual void Post(AsyncResult result) = 0;
};

// Posts the result once, from any thread. If `abandon` is stopped first, the
// call gives up, and `handler` is destroyed before that request returns.
void StartAsync(AsyncCall call, std::unique_ptr<AsyncHandler> handler,
                const std::stop_token& abandon);

}  // namespace pipeline::internal

#endif  // PIPELINE_INTERNAL_ASYNC_CALL_H_
