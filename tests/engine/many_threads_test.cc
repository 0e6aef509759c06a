// What keeps many cores busy, shown on few: by tasks that sleep, and by threads
// that only have to be correct.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <latch>
#include <mutex>
#include <thread>

#include "pipeline/transform.h"
#include "src/data/buffer_pool.h"
#include "src/engine/executor.h"
#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

constexpr int kManyThreads = 64;
constexpr int kEnoughAtOnce = 60;

// Stands for a decoder: each row becomes 256 KiB. From the row `first` on, its
// tasks sleep, until enough have slept at the same time.
class SleepingDecoder : public Transform {
 public:
  static constexpr int64_t kRowBytes = 256 << 10;

  explicit SleepingDecoder(int64_t first) : first_(first) {}

  TransformInfo Info() const override {
    return {.type = "Sleep", .writes = {"n"}, .costly = true};
  }
  void ChangeFields(std::vector<Field>& fields) const override {
    fields[0] = {"n", DType::kUInt8, {kRowBytes}};
  }
  void Apply(RowBlock& rows) const override {
    if (rows.Read("n").scalar<int64_t>(0) >= first_) Sleep();
    const ColumnWriter out = rows.Write("n");
    rows.ForEachRow(
        [&](size_t row) { out.Allocate<uint8_t>(row, {kRowBytes}); });
  }

  int most_at_once() const { return most_; }

 private:
  void Sleep() const {
    std::unique_lock lock(mutex_);
    most_ = std::max(most_, ++asleep_);
    if (most_ >= kEnoughAtOnce) enough_.notify_all();
    enough_.wait_for(lock, std::chrono::seconds(1),
                     [&] { return most_ >= kEnoughAtOnce; });
    --asleep_;
  }

  int64_t first_;
  mutable std::mutex mutex_;
  mutable std::condition_variable enough_;
  mutable int asleep_ = 0;
  mutable int most_ = 0;
};

TEST(ManyThreads, SixtyDecodesAreUnderWayBesideALargeBatch) {
  constexpr int64_t kBatch = 640;  // 160 MiB.
  const auto decoder = std::make_shared<SleepingDecoder>(kBatch + 8);
  const Dataset batches = FromArrays({{"n", Tensor::Of(Iota(3 * kBatch))}})
                              .Apply(decoder)
                              .Batch(kBatch);
  {
    Loader loader(batches, {.executor = ThreadExecutor(kManyThreads)});
    ASSERT_TRUE(loader.Next());
    ASSERT_TRUE(loader.Next());
  }
  EXPECT_GE(decoder->most_at_once(), kEnoughAtOnce);
}

TEST(ManyThreads, EveryTaskRunsOnceWhoeverSubmitsIt) {
  constexpr int kSubmitters = 8;
  constexpr int kEach = 500;
  std::vector<std::atomic<int>> runs(size_t{kSubmitters} * kEach);
  std::latch ended(std::ssize(runs));
  const std::shared_ptr<Executor> executor = ThreadExecutor(kManyThreads);
  {
    std::vector<std::jthread> submitters;
    for (int first = 0; first < std::ssize(runs); first += kEach) {
      submitters.emplace_back([&, first] {
        for (int i = first; i < first + kEach; ++i) {
          const auto task = [&, i] {
            ++runs[i];
            ended.count_down();
          };
          i % 3 == 0 ? internal::SubmitFirst(*executor, task)
                     : executor->Submit(task);
          if (i % 50 == 0) std::this_thread::yield();  // Workers fall asleep.
        }
      });
    }
  }
  ended.wait();
  EXPECT_EQ(std::count(runs.begin(), runs.end(), 1), std::ssize(runs));
}

TEST(ManyThreads, NoTwoGetTheSameBuffer) {
  const auto pool = std::make_shared<internal::BufferPool>(1 << 20);
  std::atomic<int> clashes = 0;
  {
    std::vector<std::jthread> threads;
    for (char mark = 0; mark < 16; ++mark) {
      threads.emplace_back([&, mark] {
        for (size_t i = 0; i < 300; ++i) {
          const size_t size = 16384 + (i * 7919) % 200'000;
          const internal::Buffer buffer = pool->Allocate(size);
          buffer.data[0] = buffer.data[size - 1] = mark;
          std::this_thread::yield();
          if (buffer.capacity < size || buffer.data[0] != mark ||
              buffer.data[size - 1] != mark)
            ++clashes;
        }
      });
    }
  }
  EXPECT_EQ(clashes, 0);
}

TEST(ManyThreads, WindowsThatArePlannedAheadGiveTheSameBatches) {
  const TempFolder folder;
  const Dataset records =
      ReadTFRecord(WriteTokenShards(folder / "t", {2000, 1500, 1000}))
          .Shuffle(700)
          .ParseExample(TokenFeatures());
  const Dataset tokens = records.Select({"tokens"});
  for (const Dataset& dataset :
       {records.Batch(100),
        records.Bucket({"tokens"}, {5, 12}, {100, 100, 100}),
        records.BatchByLength({"tokens"}, 900, {.window = 600}),
        tokens.Pack({"tokens"}, 64, PackSplit::kYes).Batch(16),
        tokens.Pack({"tokens"}, 64, PackSplit::kNo, {.window = 600})
            .Batch(16)}) {
    const Outcome alone = RunPass(dataset, {.threads = 1});
    const Outcome many = RunPass(dataset, {.executor = ThreadExecutor(24)});
    ASSERT_FALSE(alone.error || many.error);
    EXPECT_GT(alone.elements.size(), 20);
    for (size_t i = 0; i < dataset.fields().size(); ++i)
      EXPECT_EQ(alone.Ints(i), many.Ints(i));
  }
}

}  // namespace
}  // namespace pipeline::testing
