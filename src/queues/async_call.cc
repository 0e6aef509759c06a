#include "pipeline/internal/async_call.h"

#include <functional>
#include <mutex>
#include <utility>

#include "src/base/access.h"
#include "src/queues/queue_resource.h"

namespace pipeline::internal {

using Method = AsyncCall::Method;

struct AsyncResult::State {
  std::shared_ptr<QueueResource> queue;
  Method method;
  DequeueOptions options;
  RequestPtr request{};  // Null if the call needed none.
  std::exception_ptr error{};

  std::optional<Tuple> Take() {
    if (error) std::rethrow_exception(error);
    Runs runs;
    if (request) {
      if (request->result == Request::Result::kGaveUp) {
        throw queue->info().Annotate(
            Error(Code::kCancelled, "The wait was stopped."));
      }
      queue->ThrowIfClosed(*request);
      runs = std::exchange(request->runs, {});
      if (runs.empty()) return std::nullopt;
    }
    if (method == Method::kDequeue) return queue->Single(std::move(runs[0]));
    if (method == Method::kDequeueMany || method == Method::kDequeueUpTo) {
      return queue->Stack(std::move(runs), options);
    }
    return std::nullopt;
  }
};

AsyncResult::AsyncResult(std::unique_ptr<State> state)
    : state_(std::move(state)) {}

AsyncResult::AsyncResult(AsyncResult&&) noexcept = default;

AsyncResult::~AsyncResult() {
  if (state_ && state_->request && !state_->request->runs.empty()) {
    state_->queue->core().PutBack(std::move(state_->request->runs));
  }
}

std::optional<Tuple> AsyncResult::Take(std::exception_ptr& error) {
  try {
    return state_->Take();
  } catch (...) {
    error = std::current_exception();
    return std::nullopt;
  }
}

namespace {

// Returns the request that the call needs, or else completes the call itself.
std::optional<Request> RequestFor(AsyncCall& call) {
  QueueResource& queue = *ResourceOf(call.queue);
  if (call.method == Method::kClose) {
    if (!call.close_options.cancel_pending_enqueues) {
      return Request{.kind = Request::Kind::kClose};
    }
    queue.core().Cancel(nullptr);
    return std::nullopt;
  }
  if (call.method == Method::kEnqueue || call.method == Method::kEnqueueMany) {
    Run run = call.method == Method::kEnqueue
                  ? queue.ElementRun(std::move(call.elements))
                  : queue.StackRun(call.elements);
    if (run.size() == 0) return std::nullopt;
    return Request{.kind = Request::Kind::kEnqueue, .run = std::move(run)};
  }
  if (call.method != Method::kDequeue) {
    queue.CheckDequeueMany(call.count, call.dequeue_options);
  }
  if (call.count == 0) return std::nullopt;
  return Request{.kind = Request::Kind::kDequeue,
                 .count = static_cast<size_t>(call.count),
                 .allow_fewer = call.method == Method::kDequeueUpTo};
}

// A call under way. Its request keeps it alive.
class Pending : public std::enable_shared_from_this<Pending> {
 public:
  Pending(const AsyncCall& call, std::unique_ptr<AsyncHandler> handler)
      : result_(std::make_unique<AsyncResult::State>(AsyncResult::State{
            ResourceOf(call.queue), call.method, call.dequeue_options})),
        handler_(std::move(handler)) {}

  void Start(AsyncCall& call, const std::stop_token& abandon) {
    on_abandon_.emplace(abandon, IfAlive(&Pending::Abandon));
    on_stop_.emplace(call.stop, IfAlive(&Pending::GiveUp));
    std::optional<Request> request;
    try {
      request = RequestFor(call);
    } catch (const Error&) {
      result_->error = std::current_exception();
    }
    if (!request) return Finish(nullptr);
    StartStoppable(ResourceOf(call.queue), *std::move(request),
                   give_up_.get_token(),
                   [self = shared_from_this()](RequestPtr finished) {
                     self->Finish(std::move(finished));
                   });
  }

 private:
  using Callback = std::stop_callback<std::function<void()>>;

  std::function<void()> IfAlive(void (Pending::*method)()) {
    return [weak = weak_from_this(), method] {
      if (const auto self = weak.lock()) std::invoke(method, *self);
    };
  }

  void GiveUp() { give_up_.request_stop(); }

  void Abandon() {
    {
      const std::lock_guard lock(mutex_);
      handler_.reset();
    }
    GiveUp();
  }

  void Finish(RequestPtr request) {
    result_->request = std::move(request);
    AsyncResult result(std::move(result_));
    // The lock holds off Abandon(), and with it the executor's destruction.
    const std::lock_guard lock(mutex_);
    if (handler_) handler_->Post(std::move(result));
    handler_.reset();
  }

  std::unique_ptr<AsyncResult::State> result_;
  std::mutex mutex_;
  std::unique_ptr<AsyncHandler> handler_;
  std::stop_source give_up_;
  std::optional<Callback> on_abandon_;
  std::optional<Callback> on_stop_;
};

}  // namespace

void StartAsync(AsyncCall call, std::unique_ptr<AsyncHandler> handler,
                const std::stop_token& abandon) {
  std::make_shared<Pending>(call, std::move(handler))->Start(call, abandon);
}

}  // namespace pipeline::internal
