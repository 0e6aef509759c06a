// The Python tests cover the figures. These are what only C++ has.

#include "pipeline/benchmark.h"

#include <chrono>
#include <thread>

#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

TEST(BenchmarkTest, LoopsOverALoaderOncePerPass) {
  const TempFolder folder;
  Loader loader(ReadTFRecord(WriteTokenShards(folder / "a", {7, 3})).Batch(4));
  const auto rows = [](const Element& batch) { return batch["value"].dim(0); };
  const BenchmarkResult whole =
      Benchmark(loader, rows, {.step_ms = 1, .passes = 2, .max_seconds = {}});
  EXPECT_EQ(whole.records, 20);
  EXPECT_EQ(whole.passes_completed, 2);
  EXPECT_GE(whole.seconds, 0.006);
  EXPECT_EQ(Benchmark(loader, rows, {.max_batches = 1}).records, 4);
}

TEST(BenchmarkTest, LeavesOutUntimedWork) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  BenchmarkTimer timer;
  timer.Untimed(
      [] { std::this_thread::sleep_for(std::chrono::milliseconds(50)); });
  const double timed = timer.Finish().seconds;
  EXPECT_LE(timed + 0.05,
            std::chrono::duration<double>(Clock::now() - start).count());
}

}  // namespace
}  // namespace pipeline::testing
