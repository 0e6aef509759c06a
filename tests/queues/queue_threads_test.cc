// Queues under many threads. Meant to be run under ThreadSanitizer too.

#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <numeric>
#include <random>

#include "tests/queues/threads.h"

namespace pipeline::threads {
namespace {

using Ids = std::vector<int64_t>;

Ids Range(int64_t first, int64_t count) {
  Ids ids(count);
  std::iota(ids.begin(), ids.end(), first);
  return ids;
}

// An element is an id twice; a PriorityQueue takes the first for its priority.
Tuple One(int64_t id) { return {Tensor::Of(id), Tensor::Of(id)}; }
Tuple Many(const Ids& ids) { return {Tensor::Of(ids), Tensor::Of(ids)}; }

Ids IdsOf(const std::optional<Tuple>& tuple) {
  if (!tuple) return {};
  EXPECT_TRUE((*tuple)[0] == (*tuple)[1]);
  const auto ids = (*tuple)[0].flat<int64_t>();
  return {ids.begin(), ids.end()};
}

// Sorted, such as "1 2 ", or else "end".
std::string Text(const std::optional<Tuple>& tuple) {
  Ids ids = IdsOf(tuple);
  std::sort(ids.begin(), ids.end());
  std::string text = tuple ? "" : "end";
  for (const int64_t id : ids) text += std::to_string(id) + " ";
  return text;
}

class Collector {
 public:
  void Add(const Ids& ids) {
    const std::lock_guard lock(mutex_);
    ids_.insert(ids_.end(), ids.begin(), ids.end());
  }
  Ids Sorted() {
    std::sort(ids_.begin(), ids_.end());
    return ids_;
  }

 private:
  std::mutex mutex_;
  Ids ids_;
};

class QueueThreads : public ::testing::TestWithParam<std::string> {
 protected:
  static Queue Make(int64_t capacity) {
    const std::vector dtypes(2, DType::kInt64);
    const QueueAttrs attrs = {capacity, {{}, {}}};
    if (GetParam() == "FIFO") return FIFOQueue(dtypes, attrs);
    if (GetParam() == "Padding") return PaddingFIFOQueue(dtypes, attrs);
    if (GetParam() == "Priority") {
      return PriorityQueue({DType::kInt64}, attrs.Shapes({{}}));
    }
    return RandomShuffleQueue(dtypes, {capacity, attrs.shapes, 0, 1});
  }

  static Pending Putting(Queue& queue, const Ids& ids) {
    return Pending([&queue, ids](const Wait& wait) {
      queue.EnqueueMany(Many(ids), wait);
      return "done";
    });
  }
  static Pending Taking(Queue& queue, int64_t n) {
    return Pending([&queue, n](const Wait& wait) {
      return Text(n == 1 ? queue.Dequeue(wait) : queue.DequeueMany(n, wait));
    });
  }
  static std::string Rest(Queue& queue) {
    return Text(queue.TryDequeueUpTo(1000));
  }
};

TEST_P(QueueThreads, EachElementArrivesOnce) {
  constexpr int kEach = 4;
  constexpr int64_t kCount = 1200;
  Queue queue = Make(7);
  std::atomic<int> producing = kEach;
  Collector taken;
  const auto produce = [&](int index) {
    const int64_t step = index + 1;
    for (int64_t id = index * kCount; id < (index + 1) * kCount; id += step) {
      step == 1 ? queue.Enqueue(One(id), kPatient)
                : queue.EnqueueMany(Many(Range(id, step)), kPatient);
    }
    if (--producing == 0) queue.Close();
  };
  const auto consume = [&](int index) {
    const bool in_order = GetParam() == "FIFO" || GetParam() == "Padding";
    Ids latest(kEach, -1);  // By producer.
    while (const auto got = index == 0 ? queue.Dequeue(kPatient)
                            : index == 1
                                ? queue.DequeueMany(3, kPatient)
                                : queue.DequeueUpTo(index + 2, kPatient)) {
      for (const int64_t id : IdsOf(got)) {
        EXPECT_TRUE(std::exchange(latest[id / kCount], id) < id || !in_order);
      }
      taken.Add(IdsOf(got));
    }
  };
  InParallel(2 * kEach,
             [&](int i) { i < kEach ? produce(i) : consume(i - kEach); });
  EXPECT_EQ(taken.Sorted(), Range(0, kEach * kCount));
}

// Whatever a call answers, that is what happened: all of it, or none.
TEST_P(QueueThreads, CallsThatGiveUpAmidTrafficLoseAndRepeatNothing) {
  constexpr int kEach = 3;
  Queue queue = Make(4);
  std::atomic<int> producing = kEach;
  Collector put;
  Collector taken;
  std::mutex mutex;
  std::stop_source current;
  const auto impatient = [&](std::mt19937& random) -> Wait {
    if (random() % 2 == 0) return {std::chrono::microseconds(random() % 100)};
    const std::lock_guard lock(mutex);
    return {std::chrono::milliseconds(2), current.get_token()};
  };
  const auto attempt = [&](const std::function<void()>& call) {
    EXPECT_THAT(Outcome([&] {
                  call();
                  return "done";
                }),
                ::testing::AnyOf("done", "DeadlineExceeded", "Cancelled"));
    std::stop_source stopped;
    {
      const std::lock_guard lock(mutex);
      std::swap(stopped, current);
    }
    stopped.request_stop();
  };
  InParallel(2 * kEach, [&](int index) {
    std::mt19937 random(index);
    for (int64_t round = 0; index < kEach && round < 300; ++round) {
      const Ids ids = Range(index * 10'000 + round * 10, 1 + round % 6);
      attempt([&] {
        if (round % 5 > 0) {
          queue.EnqueueMany(Many(ids), impatient(random));
        } else if (!queue.TryEnqueueMany(Many(ids))) {
          return;
        }
        put.Add(ids);
      });
    }
    if (index < kEach) --producing;
    for (int64_t round = 0; index >= kEach && producing > 0; ++round) {
      attempt([&] {
        taken.Add(IdsOf(round % 5 == 0
                            ? queue.TryDequeueUpTo(2)
                            : queue.DequeueMany(round % 5, impatient(random))));
      });
    }
  });
  taken.Add(IdsOf(queue.TryDequeueUpTo(100'000)));
  EXPECT_FALSE(put.Sorted().empty());
  EXPECT_EQ(taken.Sorted(), put.Sorted());
}

TEST_P(QueueThreads, ClosingAmidTrafficKeepsWhatEntered) {
  for (int64_t round = 0; round < 40; ++round) {
    Queue queue = Make(2);
    Collector put;
    Collector taken;
    InParallel(4, [&](int index) {
      if (index >= 2) {
        while (const auto got = queue.DequeueUpTo(2, kPatient)) {
          taken.Add(IdsOf(got));
        }
        return;
      }
      const std::string outcome = Outcome([&]() -> std::string {
        for (int64_t id = index;; id += 2) {
          if (id == 2 * round) queue.Close({round % 2 == 0}, kPatient);
          queue.Enqueue(One(id), kPatient);
          put.Add({id});
        }
      });
      EXPECT_EQ(outcome, "Cancelled");
    });
    ASSERT_EQ(taken.Sorted(), put.Sorted());
  }
}

TEST_P(QueueThreads, ConsumersAreServedInOrderOfArrival) {
  Queue queue = Make(-1);
  Pending first = Taking(queue, 2);
  Pending second = Taking(queue, 1);
  Pending third = Taking(queue, 1);
  queue.Enqueue(One(1));
  EXPECT_EQ(Text(queue.TryDequeue()), "end") << "It overtook a waiting call.";
  for (const int64_t id : {2, 3, 4}) queue.Enqueue(One(id));
  EXPECT_EQ(first.Finish(), "1 2 ");
  EXPECT_EQ(second.Finish(), "3 ");
  EXPECT_EQ(third.Finish(), "4 ");
}

TEST_P(QueueThreads, ProducersAreServedInOrderOfArrival) {
  Queue queue = Make(1);
  queue.Enqueue(One(9));
  Pending first = Putting(queue, {8, 7});
  Pending second = Putting(queue, {6});
  for (const char* expected : {"9 ", "8 ", "7 ", "6 "}) {
    EXPECT_FALSE(queue.TryEnqueue(One(0)));
    EXPECT_EQ(Text(queue.Dequeue(kPatient)), expected);
  }
  EXPECT_EQ(first.Finish(), "done");
  EXPECT_EQ(second.Finish(), "done");
}

TEST_P(QueueThreads, AConsumerThatGivesUpLetsTheNextOneThrough) {
  Queue queue = Make(-1);
  queue.Enqueue(One(1));
  Pending greedy = Taking(queue, 2);
  Pending modest = Taking(queue, 1);
  EXPECT_EQ(greedy.Stop(), "Cancelled");
  EXPECT_EQ(modest.Finish(), "1 ");
}

TEST_P(QueueThreads, EnqueueManyThatGivesUpTakesEverythingBack) {
  Queue queue = Make(3);
  queue.Enqueue(One(1));
  Pending large = Putting(queue, {2, 3, 4});
  Pending small = Putting(queue, {5});
  EXPECT_EQ(queue.Size(), 3);
  EXPECT_EQ(large.Stop(), "Cancelled");
  EXPECT_EQ(small.Finish(), "done");
  EXPECT_EQ(Rest(queue), "1 5 ");
}

TEST_P(QueueThreads, EnqueueManyThatAConsumerHasBegunSucceedsInstead) {
  Queue queue = Make(1);
  Pending large = Putting(queue, {1, 2, 3, 4});
  EXPECT_EQ(Text(queue.Dequeue(kPatient)), "1 ");
  EXPECT_EQ(large.Stop(), "done");
  EXPECT_EQ(Rest(queue), "2 3 4 ");
}

TEST_P(QueueThreads, APollThatThrowsGivesBackWhatArrivedMeanwhile) {
  Queue queue = Make(-1);
  const auto interrupt = [&] {
    queue.EnqueueMany(Many({1, 2}));
    throw Error(Code::kAborted, "Interrupted.");
  };
  EXPECT_EQ(
      Outcome([&] { return Text(queue.DequeueMany(2, {.poll = interrupt})); }),
      "Aborted");
  EXPECT_EQ(Rest(queue), "1 2 ");
}

TEST_P(QueueThreads, CancellingWakesProducersAndConsumers) {
  Queue full = Make(1);
  Queue empty = Make(1);
  full.Enqueue(One(1));
  Pending producer = Putting(full, {2});
  Pending consumer = Taking(empty, 1);
  full.Close({.cancel_pending_enqueues = true});
  empty.Close({.cancel_pending_enqueues = true});
  EXPECT_EQ(producer.Finish(), "Cancelled");
  EXPECT_EQ(consumer.Finish(), "end");
  EXPECT_EQ(Rest(full), "1 ");
}

TEST_P(QueueThreads, ACloseThatGivesUpLeavesTheQueueOpen) {
  Queue queue = Make(1);
  Pending producer = Putting(queue, {1, 2});
  EXPECT_EQ(Outcome([&] {
              queue.Close({}, {.timeout = std::chrono::seconds(0)});
              return "done";
            }),
            "DeadlineExceeded");
  EXPECT_EQ(Text(queue.Dequeue(kPatient)), "1 ");
  EXPECT_EQ(producer.Finish(), "done");
  EXPECT_FALSE(queue.IsClosed());
}

TEST_P(QueueThreads, ConsumersGetTheElementsAndThenTheProducersError) {
  Queue queue = Make(2);
  Collector taken;
  InParallel(4, [&](int index) {
    if (index == 0) {
      for (const int64_t id : Range(0, 6)) queue.Enqueue(One(id), kPatient);
      queue.CloseWithError(std::make_exception_ptr(std::domain_error("7th")));
      return;
    }
    EXPECT_THROW(
        while (const auto got = queue.Dequeue(kPatient)) taken.Add(IdsOf(got)),
        std::domain_error);
  });
  EXPECT_EQ(taken.Sorted(), Range(0, 6));
}

INSTANTIATE_TEST_SUITE_P(, QueueThreads,
                         ::testing::Values("FIFO", "Padding", "Shuffle",
                                           "Priority"),
                         [](const auto& kind) { return kind.param; });

// Batches are filled outside the lock, from one pool.
TEST(PaddingThreads, BatchesFilledAtOnceAreEachRight) {
  PaddingFIFOQueue queue({DType::kInt64}, {.capacity = 16, .shapes = {{-1}}},
                         {int64_t{-1}});
  std::atomic<int64_t> rows = 0;
  InParallel(4, [&](int index) {
    if (index == 0) {
      for (int64_t i = 0; i < 2000; ++i) {
        queue.Enqueue({Tensor::Of(Ids(i % 37, i % 37))}, kPatient);
      }
      return queue.Close();
    }
    while (const auto batch =
               queue.DequeueUpTo(24, kPatient, {.lengths = true})) {
      Ids expected;
      for (const int64_t length : (*batch)[1].flat<int64_t>()) {
        expected.insert(expected.end(), length, length);
        expected.insert(expected.end(), (*batch)[0].dim(1) - length, -1);
        ++rows;
      }
      EXPECT_TRUE((*batch)[0] == Tensor::Of(expected, (*batch)[0].shape()));
    }
  });
  EXPECT_EQ(rows, 2000);
}

// After a dequeue of many, small elements are copied into blocks as they enter.
TEST(PaddingThreads, PackedElementsLeaveInOrderHoweverTheyAreTaken) {
  PaddingFIFOQueue queue({DType::kInt64, DType::kInt64},
                         {.capacity = 700, .shapes = {{-1}, {}}});
  constexpr int64_t kCount = 9000;
  const auto length_of = [](int64_t i) {
    return i % 1100 == 0 ? 300 : i % 101;
  };
  InParallel(2, [&](int index) {
    if (index == 0) {
      for (int64_t i = 0; i < kCount; ++i)
        queue.Enqueue({Tensor::Of(Ids(length_of(i), i)), Tensor::Of(i)},
                      kPatient);
      return queue.Close();
    }
    int64_t next = 0;
    for (size_t turn = 0; next < kCount; ++turn) {
      const int64_t count = std::array{40, 300, 32, 1, 700, 5}[turn % 6];
      const Tuple batch = (count > 1 ? queue.DequeueUpTo(count, kPatient)
                                     : queue.Dequeue(kPatient))
                              .value();
      const int64_t width = batch[0].shape().back();
      Ids expected;
      for (const int64_t id : batch[1].flat<int64_t>()) {
        ASSERT_EQ(id, next++);
        expected.insert(expected.end(), length_of(id), id);
        expected.insert(expected.end(), width - length_of(id), 0);
      }
      EXPECT_TRUE(batch[0] == Tensor::Of(expected, batch[0].shape()));
    }
  });
}

}  // namespace
}  // namespace pipeline::threads
