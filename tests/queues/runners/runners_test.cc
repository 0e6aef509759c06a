#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <future>
#include <latch>
#include <set>
#include <thread>
#include <vector>

#include "pipeline/runner.h"
#include "tests/queues/helpers.h"

namespace pipeline::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::UnorderedElementsAreArray;
using Numbers = std::vector<int64_t>;
using Strings = std::vector<std::string>;

Queue NumberQueue(int64_t capacity) {
  return FIFOQueue({DType::kInt64},
                   {.capacity = capacity, .shapes = {Shape{}}});
}

Producer Count(int64_t from, int64_t to = INT64_MAX) {
  return Producer([from, to]() mutable -> std::optional<Tuple> {
    if (from == to) return std::nullopt;
    return Number(from++);
  });
}

Producer FailAfter(int64_t count) {
  return Producer([count, next = int64_t{0}]() mutable -> std::optional<Tuple> {
    if (next == count) throw std::domain_error("mine");
    return Number(next++);
  });
}

void Drain(Queue queue, Numbers& numbers) {
  while (const auto element = queue.Dequeue()) {
    numbers.push_back(NumberIn(*element));
  }
}

Numbers Drain(const Queue& queue) {
  Numbers numbers;
  Drain(queue, numbers);
  return numbers;
}

void WaitForSize(const Queue& queue, int64_t size) {
  while (queue.Size() < size) std::this_thread::sleep_for(1ms);
}

// Takes tasks and never runs them, like a pool that others keep busy.
class BusyExecutor : public Executor {
 public:
  int concurrency() const override { return 4; }
  void Submit(std::function<void()> /*task*/) override {}
  bool RunOne() override { return false; }
};

class Runners : public ::testing::TestWithParam<int> {
 protected:
  static std::shared_ptr<Executor> Pool() {
    switch (GetParam()) {
      case 0:
        return TbbExecutor(1);
      case 1:
        return TbbExecutor();
      case 2:
        return ThreadExecutor(6);
      default:
        return std::make_shared<BusyExecutor>();
    }
  }
};
INSTANTIATE_TEST_SUITE_P(Executors, Runners, ::testing::Range(0, 4));

TEST_P(Runners, EveryElementPassesThroughAChainOnce) {
  Coordinator coordinator(Pool());
  const Queue first = QueueRunner(NumberQueue(3), {Count(0, 1), Count(1, 700),
                                                   Count(700, 2000)})
                          .Start(coordinator);
  const Producer pass(first, nullptr);
  Queue second =
      QueueRunner(NumberQueue(2), {pass, pass, pass}).Start(coordinator);
  Numbers numbers;
  // A batch may be larger than the capacity.
  while (const auto batch = second.DequeueUpTo(64)) {
    for (const int64_t n : (*batch)[0].flat<int64_t>()) numbers.push_back(n);
  }
  coordinator.Join();
  std::sort(numbers.begin(), numbers.end());
  EXPECT_EQ(numbers, Iota(2000));
  EXPECT_FALSE(coordinator.ShouldStop());
}

TEST_P(Runners, SixRecordsPrecedeTheProducersOwnError) {
  for (const int links : {0, 1, 3}) {
    Coordinator coordinator(Pool());
    Queue queue =
        QueueRunner(NumberQueue(2), {FailAfter(6)}).Start(coordinator);
    for (int i = 0; i < links; ++i) {
      queue =
          QueueRunner(NumberQueue(1), {{queue, nullptr}}).Start(coordinator);
    }
    Numbers numbers;
    EXPECT_THROW(Drain(queue, numbers), std::domain_error);
    EXPECT_EQ(numbers, Iota(6));
    EXPECT_TRUE(coordinator.WaitForStop());
    EXPECT_THROW(coordinator.Join(), std::domain_error);
  }
}

TEST_P(Runners, AnErrorSparesASiblingsWaitingElement) {
  Queue input = NumberQueue(-1);
  input.EnqueueMany({Tensor::Of(Iota(4))});
  std::latch made(3);
  const Producer convert(input, [&](Tuple element) {
    if (NumberIn(element) == 3) throw std::domain_error("mine");
    made.count_down();
    return element;
  });
  Coordinator coordinator(Pool());
  const Queue queue = QueueRunner(NumberQueue(1), {convert, convert, convert})
                          .Start(coordinator);
  coordinator.WaitForStop();
  made.wait();
  Numbers numbers;
  EXPECT_THROW(Drain(queue, numbers), std::domain_error);
  EXPECT_THAT(numbers, UnorderedElementsAreArray(Iota(3)));
}

TEST_P(Runners, AnErrorStopsOtherRunnersAndNeverLooksLikeTheirEnd) {
  Coordinator coordinator(Pool());
  const Queue endless =
      QueueRunner(NumberQueue(2), {Count(0)}).Start(coordinator);
  QueueRunner(NumberQueue(2), {FailAfter(1)}).Start(coordinator);
  EXPECT_THROW(Drain(endless), std::domain_error);
  EXPECT_THROW(coordinator.Join(), std::domain_error);
}

TEST_P(Runners, JoinAfterAnErrorNeedsNoConsumer) {
  Coordinator coordinator(Pool());
  const Queue first =
      QueueRunner(NumberQueue(9), {FailAfter(6)}).Start(coordinator);
  QueueRunner(NumberQueue(1), {{first, nullptr}}).Start(coordinator);
  EXPECT_THROW(coordinator.Join(), std::domain_error);
}

TEST_P(Runners, AStopWakesThreadsAtFullAndEmptyQueues) {
  Coordinator coordinator(Pool());
  Queue full = QueueRunner(NumberQueue(2), {Count(0)}).Start(coordinator);
  Queue empty = QueueRunner(NumberQueue(2), {{NumberQueue(1), nullptr}})
                    .Start(coordinator);
  WaitForSize(full, 2);
  auto enqueue =
      std::async(std::launch::async, [&] { full.Enqueue(Number(9)); });
  auto dequeue =
      std::async(std::launch::async, [&] { return empty.Dequeue(); });
  EXPECT_FALSE(coordinator.WaitForStop({.timeout = 5ms}));
  coordinator.RequestStop();
  EXPECT_THROW(enqueue.get(), Error);
  EXPECT_EQ(dequeue.get(), std::nullopt);
  EXPECT_TRUE(coordinator.stop_token().stop_requested());
  coordinator.Join();
  EXPECT_THAT(Drain(full), ElementsAre(0, 1));
}

TEST_P(Runners, FunctionsMayWaitForOtherRunners) {
  Coordinator coordinator(Pool());
  const Queue source = NumberQueue(1);
  Queue queue = source;
  for (int link = 0; link < 8; ++link) {
    const Producer pull([input = queue]() mutable { return input.Dequeue(); });
    queue = QueueRunner(NumberQueue(1), {pull, pull}).Start(coordinator);
  }
  QueueRunner(source, {Count(0, 100)}).Start(coordinator);
  EXPECT_THAT(Drain(queue), UnorderedElementsAreArray(Iota(100)));
  coordinator.Join();
}

TEST_P(Runners, DestructionEndsAFunctionsWaitAndDestroysIt) {
  const auto token = std::make_shared<int>();
  std::latch called(1);
  Queue queue = NumberQueue(1);
  {
    Coordinator coordinator(Pool());
    QueueRunner(queue, {Producer([&called, token] {
                  called.count_down();
                  return NumberQueue(1).Dequeue();
                })})
        .Start(coordinator);
    called.wait();
  }
  EXPECT_EQ(token.use_count(), 1);
  EXPECT_EQ(queue.Dequeue(), std::nullopt);
}

TEST_P(Runners, ProducersThatNeverWaitStillTakeTurns) {
  Coordinator coordinator(Pool());
  std::vector<Producer> producers;
  producers.reserve(12);
  for (int i = 0; i < 12; ++i)
    producers.emplace_back([i] { return Number(i); });
  Queue queue = QueueRunner(NumberQueue(-1), producers).Start(coordinator);
  std::set<int64_t> seen;
  while (seen.size() < producers.size())
    seen.insert(NumberIn(*queue.Dequeue()));
  EXPECT_THAT(seen, ::testing::ElementsAreArray(Iota(12)));
}

TEST_P(Runners, StopsAtAnyMomentLoseNoOrder) {
  for (int round = 0; round < 100; ++round) {
    Coordinator coordinator(Pool());
    const Queue first =
        QueueRunner(NumberQueue(2), {Count(0)}).Start(coordinator);
    Queue queue =
        QueueRunner(NumberQueue(2), {{first, nullptr}}).Start(coordinator);
    Numbers numbers;
    for (int i = 0; i < round % 7; ++i) {
      numbers.push_back(NumberIn(*queue.Dequeue()));
    }
    coordinator.RequestStop();
    Drain(queue, numbers);
    ASSERT_EQ(numbers, Iota(std::ssize(numbers)));
  }
}

TEST(Coordinator, WaitingProducersHoldNoThread) {
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"),
                         {});
  };
  std::thread([] {}).join();  // A sanitizer starts its own with the first.
  const auto before = threads();
  Coordinator coordinator(TbbExecutor(1));
  const Producer starved(NumberQueue(1), nullptr);
  QueueRunner(NumberQueue(1), std::vector(200, starved)).Start(coordinator);
  QueueRunner(NumberQueue(1), std::vector(200, Count(0))).Start(coordinator);
  EXPECT_EQ(
      Drain(QueueRunner(NumberQueue(1), {Count(0, 3)}).Start(coordinator)),
      Iota(3));
  EXPECT_LE(threads(), before + 1);
}

TEST(Coordinator, UsesEveryThreadWithNobodyHelping) {
  for (const auto& executor :
       {TbbExecutor(std::min(DefaultThreads(), 4)), ThreadExecutor(5)}) {
    std::latch all(executor->concurrency());
    const Producer meet([&] {
      all.arrive_and_wait();
      return std::nullopt;
    });
    Coordinator coordinator(executor);
    const Queue queue =
        QueueRunner(NumberQueue(1), std::vector(executor->concurrency(), meet))
            .Start(coordinator);
    coordinator.Join();
    EXPECT_TRUE(queue.IsClosed());
  }
}

TEST(Coordinator, KeepsTheFirstErrorAndStopsLateRunners) {
  Coordinator coordinator;
  coordinator.RequestStop(std::make_exception_ptr(std::domain_error("first")));
  coordinator.RequestStop(std::make_exception_ptr(std::range_error("second")));
  Queue queue = QueueRunner(NumberQueue(1), {Count(0)}).Start(coordinator);
  EXPECT_THROW(queue.Dequeue(), std::domain_error);
  EXPECT_THROW(coordinator.Join(), std::domain_error);
}

TEST(Coordinator, JoinGivesUpAndNamesTheQueue) {
  Coordinator coordinator;
  Queue queue = QueueRunner(NumberQueue(1), {Count(0)}).Start(coordinator);
  EXPECT_TRUE(Fails([&] { coordinator.Join({.timeout = 1ms}); },
                    Code::kDeadlineExceeded, {queue.name()}));
  EXPECT_THROW(coordinator.Join({.poll = [] { throw std::range_error("^C"); }}),
               std::range_error);
  queue.Close({.cancel_pending_enqueues = true});
  coordinator.Join();
}

TEST(Coordinator, MisuseIsAnError) {
  Coordinator coordinator;
  EXPECT_TRUE(Fails([] { QueueRunner(NumberQueue(1), {}); },
                    Code::kInvalidArgument, {"at least one producer"}));
  QueueRunner runner(NumberQueue(1), {Producer([&] {
                       coordinator.Join();
                       return std::nullopt;
                     })});
  runner.Start(coordinator);
  EXPECT_TRUE(Fails([&] { runner.Start(coordinator); },
                    Code::kFailedPrecondition, {"started before"}));
  EXPECT_TRUE(Fails([&] { coordinator.Join(); }, Code::kFailedPrecondition,
                    {"its own Coordinator"}));

  Coordinator other;
  const Producer misfit([] { return Tuple{Tensor::Of(1.5F)}; });
  Queue queue = QueueRunner(NumberQueue(1), {misfit}).Start(other);
  EXPECT_TRUE(Fails([&] { queue.Dequeue(); }, Code::kInvalidArgument,
                    {"must be int64"}));
}

#ifndef __SANITIZE_THREAD__  // It forbids new threads in a forked child.
TEST(Coordinator, AForkedChildLeavesItsParentsAndRunsItsOwn) {
  auto coordinator = std::make_unique<Coordinator>();
  Queue queue = QueueRunner(NumberQueue(2), {Count(0, 50)}).Start(*coordinator);
  const pid_t child = fork();
  if (child == 0) {
    const bool refused = static_cast<bool>(Fails(
        [&] { coordinator->Join(); }, Code::kFailedPrecondition, {"fork"}));
    coordinator = std::make_unique<Coordinator>();
    const Numbers numbers =
        Drain(QueueRunner(NumberQueue(2), {Count(0, 9)}).Start(*coordinator));
    _exit(refused && numbers == Iota(9) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(Drain(queue), Iota(50));
}
#endif

class Filenames : public FolderTest {
 protected:
  static Strings Given(const Files& files, const FilenameOptions& options,
                       size_t most = SIZE_MAX) {
    Coordinator coordinator;
    Queue queue = FilenameProducer(files, options).Start(coordinator);
    Strings names;
    for (std::optional<Tuple> name;
         names.size() < most && (name = queue.Dequeue());) {
      names.push_back(Text((*name)[0]));
    }
    return names;
  }
};

TEST_F(Filenames, EachEpochIsAnotherPermutationFixedByTheSeed) {
  Strings files;
  for (int i = 10; i < 30; ++i) files.push_back(Write(std::to_string(i), ""));
  EXPECT_EQ(Given(Path("*"), {.epochs = 1, .shuffle = false}), files);
  const Strings names = Given(Path("*"), {.epochs = 3, .seed = 7});
  ASSERT_EQ(names.size(), 60);
  std::set<Strings> orders = {files};
  for (auto epoch = names.begin(); epoch != names.end(); epoch += 20) {
    EXPECT_TRUE(std::is_permutation(files.begin(), files.end(), epoch));
    EXPECT_TRUE(orders.emplace(epoch, epoch + 20).second);
  }
  EXPECT_EQ(Given(files, {.seed = 7}, 60), names);
  EXPECT_NE(Given(files, {.seed = 8}, 60), names);
  const Strings many(2500, files[0]);
  EXPECT_EQ(Given(many, {.epochs = 2}).size(), 5000);
}

TEST_F(Filenames, BadArgumentsFailAtOnce) {
  EXPECT_TRUE(Fails([] { FilenameProducer(Strings()); }, Code::kInvalidArgument,
                    {"empty"}));
  EXPECT_TRUE(
      Fails([&] { FilenameProducer(Path("*.x")); }, Code::kNotFound, {"*.x"}));
  EXPECT_TRUE(Fails([&] { FilenameProducer(Write("a", ""), {.epochs = 0}); },
                    Code::kInvalidArgument, {"epochs is 0"}));
  EXPECT_TRUE(Fails([&] { FilenameProducer(Path("a"), {.capacity = -1}); },
                    Code::kInvalidArgument, {"capacity is -1"}));
}

TEST_F(Filenames, ReadersOwnAndSharedGiveEveryRecordOncePerEpoch) {
  Numbers expected;
  for (int file = 0; file < 20; ++file) {
    std::string text;
    for (int line = 0; line < file; ++line) {
      text += std::to_string(file * 100 + line) + "\n";
      expected.insert(expected.end(), 2, file * 100 + line);
    }
    Write(std::to_string(file), text);
  }
  Coordinator coordinator(ThreadExecutor(4));
  const Queue names = FilenameProducer(Path("*"), {.epochs = 2, .capacity = 1})
                          .Start(coordinator);
  const auto parse = [](const KeyValue& line) {
    return Number(std::stoi(Text(line.value)));
  };
  const Producer shared(TextLineReader(), names, parse);
  Numbers numbers =
      Drain(QueueRunner(NumberQueue(4),
                        {shared, shared, {TextLineReader(), names, parse}})
                .Start(coordinator));
  coordinator.Join();
  std::sort(numbers.begin(), numbers.end());
  EXPECT_EQ(numbers, expected);
}

TEST_F(Filenames, EmptyFilesForEverAreAnErrorThatNamesOne) {
  const Strings files = {Write("a.txt", ""), Write("b.txt", "header\n")};
  const auto attrs = TextLineReader::SkipHeaderLines(1);
  Coordinator coordinator;
  const Queue direct = FilenameProducer(files).Start(coordinator);
  EXPECT_TRUE(Fails([&] { TextLineReader(attrs).Read(direct); },
                    Code::kFailedPrecondition, {"a.txt' holds no record"}));

  const Queue names = FilenameProducer(files).Start(coordinator);
  Queue lines = QueueRunner(FIFOQueue({DType::kString, DType::kString}),
                            {{TextLineReader(attrs), names},
                             {TextLineReader(attrs), names}})
                    .Start(coordinator);
  EXPECT_TRUE(Fails([&] { lines.Dequeue(); }, Code::kFailedPrecondition,
                    {"a.txt' holds no record"}));
}

TEST_F(Filenames, OneRecordAmongManyEmptyFilesIsFoundAgainAndAgain) {
  Strings files(200, Write("empty", ""));
  files.push_back(Write("full", "x"));
  Coordinator coordinator;
  const Queue names = FilenameProducer(files).Start(coordinator);
  TextLineReader reader;
  for (int i = 0; i < 5; ++i) EXPECT_EQ(Text(reader.Read(names)->value), "x");
}

TEST_F(Filenames, EndlessEmptyFilesFromElsewhereCanBeStopped) {
  Tuple name = {Tensor::Of(Write("empty", ""))};
  Coordinator coordinator(TbbExecutor(1));
  const Queue names =
      QueueRunner(FIFOQueue({DType::kString}, {.capacity = 9999}),
                  {Producer([&] { return name; })})
          .Start(coordinator);
  QueueRunner(FIFOQueue({DType::kString, DType::kString}),
              {{TextLineReader(), names}})
      .Start(coordinator);
  EXPECT_TRUE(Fails([&] { TextLineReader().Read(names, {.timeout = 20ms}); },
                    Code::kDeadlineExceeded));
  coordinator.RequestStop();
  coordinator.Join();
}

}  // namespace
}  // namespace pipeline::testing
