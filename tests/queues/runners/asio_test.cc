#include "pipeline/asio.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_future.hpp>
#include <future>
#include <thread>
#include <vector>

#include "tests/queues/helpers.h"

#ifdef BOOST_ASIO_HAS_CO_AWAIT
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/use_awaitable.hpp>
#endif

namespace pipeline::testing {
namespace {

namespace asio = boost::asio;
using asio::use_future;
using Numbers = std::vector<int64_t>;

Queue AsioQueue(int64_t capacity = -1) {
  return FIFOQueue({DType::kInt64},
                   {.capacity = capacity, .shapes = {Shape{}}});
}

// A handler that runs on `io` and appends what it is given.
auto AppendTo(asio::io_context& io, Numbers& numbers) {
  return asio::bind_executor(
      io, [&numbers, move_only = std::make_unique<int>()](
              const std::exception_ptr& error, std::optional<Tuple> tuple) {
        ASSERT_TRUE(!error && tuple);
        for (const int64_t n : (*tuple)[0].flat<int64_t>())
          numbers.push_back(n);
      });
}

template <typename T>
auto Getting(std::future<T> future) {
  return [shared = future.share()] { shared.get(); };
}

TEST(Asio, FuturesFollowTheBlockingCalls) {
  const Queue queue = AsioQueue(2);
  auto many =
      AsyncEnqueueMany(queue, {Tensor::Of(Numbers{1, 2, 3})}, use_future);
  auto one = AsyncEnqueue(queue, Number(4), use_future);
  auto close = AsyncClose(queue, use_future);
  EXPECT_FALSE(queue.IsClosed());
  EXPECT_EQ(AsyncDequeue(queue, use_future).get(), Number(1));
  EXPECT_EQ(AsyncDequeueMany(queue, 2, use_future).get(),
            Tuple{Tensor::Of(Numbers{2, 3})});
  many.get();
  one.get();
  close.get();
  EXPECT_EQ(AsyncDequeueMany(queue, 2, use_future).get(), std::nullopt);
  EXPECT_EQ(AsyncDequeueMany(queue, 0, use_future).get(),
            Tuple{Tensor::Of(Numbers{})});
  EXPECT_EQ(AsyncDequeueUpTo(queue, 2, use_future).get(),
            Tuple{Tensor::Of(Numbers{4})});
  EXPECT_EQ(AsyncDequeue(queue, use_future).get(), std::nullopt);
}

TEST(Asio, ErrorsReachTheHandler) {
  Queue queue = AsioQueue(1);
  EXPECT_TRUE(Fails(Getting(AsyncEnqueue(queue, {Tensor::Of(1.F)}, use_future)),
                    Code::kInvalidArgument, {"must be int64"}));
  EXPECT_TRUE(Fails(Getting(AsyncDequeueMany(queue, -1, use_future)),
                    Code::kInvalidArgument));
  queue.Enqueue(Number(1));
  const auto waiting = Getting(AsyncEnqueue(queue, Number(2), use_future));
  AsyncClose(queue, use_future, {}, {.cancel_pending_enqueues = true}).get();
  EXPECT_TRUE(Fails(waiting, Code::kCancelled, {"closed"}));

  Queue failed = AsioQueue();
  const auto dequeue = Getting(AsyncDequeue(failed, use_future));
  failed.CloseWithError(std::make_exception_ptr(Error(Code::kAborted, "mine")));
  EXPECT_TRUE(Fails(dequeue, Code::kAborted, {"mine"}));
}

TEST(Asio, AStopLeavesTheQueueAsItWas) {
  Queue queue = AsioQueue(2);
  queue.Enqueue(Number(1));
  for (const bool early : {false, true}) {
    const auto expect_stops = [early](const auto& start) {
      const std::stop_source stop;
      if (early) stop.request_stop();
      const auto call = Getting(start(stop.get_token()));
      stop.request_stop();
      EXPECT_TRUE(Fails(call, Code::kCancelled, {"stopped"}));
    };
    expect_stops([&](const std::stop_token& stop) {
      return AsyncDequeueMany(queue, 2, use_future, stop);
    });
    expect_stops([&](const std::stop_token& stop) {
      return AsyncEnqueueMany(queue, {Tensor::Of(Numbers{2, 3})}, use_future,
                              stop);
    });
  }
  EXPECT_EQ(queue.TryDequeueUpTo(9), Tuple{Tensor::Of(Numbers{1})});
}

TEST(Asio, HandlersWaitInOrderAndKeepTheirExecutorRunning) {
  asio::io_context io;
  Queue queue = AsioQueue();
  Numbers numbers;
  Numbers expected;
  queue.Enqueue(Number(-1));
  AsyncDequeue(queue, AppendTo(io, numbers));
  EXPECT_TRUE(numbers.empty());
  for (int i = 0; i < 1000; ++i) {
    AsyncDequeue(queue, AppendTo(io, numbers));
    expected.push_back(i);
  }
  EXPECT_EQ(io.poll(), 1);
  EXPECT_FALSE(io.stopped());
  numbers.clear();
  const std::jthread producer(
      [&] { queue.EnqueueMany({Tensor::Of(expected)}); });
  io.run();
  EXPECT_EQ(numbers, expected);
}

TEST(Asio, TheBatchIsFilledOnTheHandlersExecutor) {
  asio::io_context io;
  Queue queue = AsioQueue();
  Numbers numbers;
  AsyncDequeueMany(queue, 1, AppendTo(io, numbers));
  Tuple element = Number(1);
  queue.Enqueue(element);
  element[0].flat<int64_t>()[0] = 2;  // Seen only if the copy is still to come.
  io.run();
  EXPECT_EQ(numbers, Numbers{2});
}

TEST(Asio, AHandlerThatNeverRunsLosesNothing) {
  Queue queue = AsioQueue();
  Numbers numbers;
  queue.EnqueueMany({Tensor::Of(Numbers{1, 2, 3})});
  {
    asio::io_context io;
    AsyncDequeueMany(queue, 2, AppendTo(io, numbers));  // Posted.
    AsyncDequeueMany(queue, 9, AppendTo(io, numbers));  // Still waiting.
  }
  queue.Enqueue(Number(4));
  EXPECT_TRUE(numbers.empty());
  EXPECT_EQ(queue.TryDequeueUpTo(9), Tuple{Tensor::Of(Numbers{1, 2, 3, 4})});
}

TEST(Asio, StopsAndShutdownsRaceWithProducersAndLoseNothing) {
  constexpr int64_t kCount = 20;
  for (int round = 0; round < 100; ++round) {
    Queue queue = AsioQueue();
    std::atomic<int64_t> received = 0;
    {
      const std::stop_source stop;
      std::jthread producer;
      asio::thread_pool pool(2);
      const auto strand = asio::make_strand(pool);
      const auto count = [&](const std::exception_ptr&,
                             const std::optional<Tuple>& tuple) {
        if (tuple) ++received;
      };
      for (int i = 0; i < kCount; ++i) {
        AsyncDequeue(queue, asio::bind_executor(strand, count),
                     stop.get_token());
      }
      producer = std::jthread([&] {
        for (int i = 0; i < kCount; ++i) queue.Enqueue(Number(i));
      });
      if (round % 2 == 0) stop.request_stop();
    }
    ASSERT_EQ(received + queue.Size(), kCount);
  }
}

#ifdef BOOST_ASIO_HAS_CO_AWAIT
asio::awaitable<void> Produce(Queue queue) {
  for (int64_t length = 1; length <= 3; ++length) {
    Tuple row = {Tensor::Of(Numbers(length, length))};
    co_await AsyncEnqueue(queue, std::move(row), asio::use_awaitable);
  }
  co_await AsyncClose(queue, asio::use_awaitable);
}

asio::awaitable<void> Consume(Queue queue, std::vector<Tuple>& batches) {
  const DequeueOptions options = {.lengths = true};
  const std::stop_token never;
  while (auto batch = co_await AsyncDequeueUpTo(queue, 2, asio::use_awaitable,
                                                never, options)) {
    batches.push_back(*batch);
  }
}

TEST(Asio, CoroutinesShareOneThread) {
  const PaddingFIFOQueue queue({DType::kInt64},
                               {.capacity = 1, .shapes = {{-1}}});
  std::vector<Tuple> batches;
  asio::io_context io;
  const auto check = [](const std::exception_ptr& error) {
    EXPECT_FALSE(error);
  };
  asio::co_spawn(io, Consume(queue, batches), check);
  asio::co_spawn(io, Produce(queue), check);
  io.run();
  EXPECT_THAT(batches, ::testing::ElementsAre(
                           Tuple{Tensor::Of(Numbers{1, 0, 2, 2}, {2, 2}),
                                 Tensor::Of(Numbers{1, 2})},
                           Tuple{Tensor::Of(Numbers{3, 3, 3}, {1, 3}),
                                 Tensor::Of(Numbers{3})}));
}
#endif

}  // namespace
}  // namespace pipeline::testing
