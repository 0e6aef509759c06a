// Queue calls that take a Boost.Asio completion token and park no thread. This
// is the only header that needs Boost (1.74 or later).
//
//   std::optional<Tuple> batch =
//       co_await AsyncDequeueMany(queue, 32, boost::asio::use_awaitable);
//
// Each behaves like the Queue method of its name. Dequeues complete with
// (std::exception_ptr, std::optional<Tuple>), the others with
// (std::exception_ptr). A stop makes a waiting call complete with Cancelled.
//
// The handler runs on its associated executor, by default Asio's system pool,
// and never inside the call that starts it. That executor has work meanwhile,
// and it is where a batch is filled. If its context is destroyed first, the
// call gives up, and elements that it took go back to the queue's front.

#ifndef PIPELINE_ASIO_H_
#define PIPELINE_ASIO_H_

// Boost 1.74 uses std::exchange without including this.
#include <utility>
// Hence not in alphabetical order.
#include <boost/asio/associated_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/execution/context.hpp>
#include <boost/asio/execution_context.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/query.hpp>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <stop_token>
#include <type_traits>

#include "pipeline/internal/async_call.h"
#include "pipeline/queue.h"

namespace pipeline {
namespace internal {

// Tells waiting calls that their executor's context is being destroyed.
class ShutdownSignal : public boost::asio::execution_context::service {
 public:
  using key_type = ShutdownSignal;
  static inline boost::asio::execution_context::id id;

  explicit ShutdownSignal(boost::asio::execution_context& context)
      : service(context) {}

  template <typename Executor>
  static std::stop_token Of(const Executor& executor) {
    if constexpr (boost::asio::can_query_v<Executor,
                                           boost::asio::execution::context_t>) {
      boost::asio::execution_context& context =
          boost::asio::query(executor, boost::asio::execution::context);
      return boost::asio::use_service<ShutdownSignal>(context)
          .source_.get_token();
    } else {
      return {};
    }
  }

 private:
  void shutdown() override { source_.request_stop(); }

  std::stop_source source_;
};

template <typename Handler, bool kGivesTuple>
class AsioHandler final : public AsyncHandler {
 public:
  explicit AsioHandler(Handler handler)
      : work_(boost::asio::get_associated_executor(handler)),
        handler_(std::move(handler)) {}

  std::stop_token OnShutdown() const {
    return ShutdownSignal::Of(work_.get_executor());
  }

  void Post(AsyncResult result) override {
    boost::asio::post(
        work_.get_executor(),
        [handler = std::move(handler_), result = std::move(result)]() mutable {
          std::exception_ptr error;
          std::optional<Tuple> tuple = result.Take(error);
          if constexpr (kGivesTuple) {
            std::move(handler)(std::move(error), std::move(tuple));
          } else {
            std::move(handler)(std::move(error));
          }
        });
  }

 private:
  boost::asio::executor_work_guard<boost::asio::associated_executor_t<Handler>>
      work_;
  Handler handler_;
};

template <bool kGivesTuple, typename Token>
auto Initiate(AsyncCall call, Token&& token) {
  using Signature =
      std::conditional_t<kGivesTuple,
                         void(std::exception_ptr, std::optional<Tuple>),
                         void(std::exception_ptr)>;
  return boost::asio::async_initiate<Token, Signature>(
      []<typename Handler>(Handler&& handler, AsyncCall started) {
        auto bound =
            std::make_unique<AsioHandler<std::decay_t<Handler>, kGivesTuple>>(
                std::forward<Handler>(handler));
        const std::stop_token shutdown = bound->OnShutdown();
        StartAsync(std::move(started), std::move(bound), shutdown);
      },
      token, std::move(call));
}

}  // namespace internal

template <typename Token>
auto AsyncEnqueue(const Queue& queue, Tuple element, Token&& token,
                  std::stop_token stop = {}) {
  return internal::Initiate<false>(
      {.queue = queue,
       .method = internal::AsyncCall::Method::kEnqueue,
       .stop = std::move(stop),
       .elements = std::move(element)},
      std::forward<Token>(token));
}

template <typename Token>
auto AsyncEnqueueMany(const Queue& queue, Tuple elements, Token&& token,
                      std::stop_token stop = {}) {
  return internal::Initiate<false>(
      {.queue = queue,
       .method = internal::AsyncCall::Method::kEnqueueMany,
       .stop = std::move(stop),
       .elements = std::move(elements)},
      std::forward<Token>(token));
}

template <typename Token>
auto AsyncDequeue(const Queue& queue, Token&& token,
                  std::stop_token stop = {}) {
  return internal::Initiate<true>(
      {.queue = queue,
       .method = internal::AsyncCall::Method::kDequeue,
       .stop = std::move(stop)},
      std::forward<Token>(token));
}

template <typename Token>
auto AsyncDequeueMany(const Queue& queue, int64_t n, Token&& token,
                      std::stop_token stop = {},
                      const DequeueOptions& options = {}) {
  return internal::Initiate<true>(
      {.queue = queue,
       .method = internal::AsyncCall::Method::kDequeueMany,
       .stop = std::move(stop),
       .count = n,
       .dequeue_options = options},
      std::forward<Token>(token));
}

template <typename Token>
auto AsyncDequeueUpTo(const Queue& queue, int64_t n, Token&& token,
                      std::stop_token stop = {},
                      const DequeueOptions& options = {}) {
  return internal::Initiate<true>(
      {.queue = queue,
       .method = internal::AsyncCall::Method::kDequeueUpTo,
       .stop = std::move(stop),
       .count = n,
       .dequeue_options = options},
      std::forward<Token>(token));
}

template <typename Token>
auto AsyncClose(const Queue& queue, Token&& token, std::stop_token stop = {},
                const CloseOptions& options = {}) {
  return internal::Initiate<false>(
      {.queue = queue,
       .method = internal::AsyncCall::Method::kClose,
       .stop = std::move(stop),
       .close_options = options},
      std::forward<Token>(token));
}

}  // namespace pipeline

#endif  // PIPELINE_ASIO_H_
