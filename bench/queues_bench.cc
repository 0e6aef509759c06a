// The speed of queues, readers and runners.
//
// Usage: queues_bench [Google Benchmark's flags] [FILES]
// FILES, such as 'data/*/*.bin', is what the classic path reads.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "pipeline/runner.h"

namespace pipeline {
namespace {

using Clock = std::chrono::steady_clock;

// One Enqueue and one Dequeue. The tuple that comes out goes in again, so that
// making tensors is not counted; with `copy`, a new tuple of it does.
void EnqueueDequeue(benchmark::State& state, bool copy) {
  PaddingFIFOQueue queue({DType::kInt64}, {.capacity = 1024, .shapes = {{-1}}});
  Tuple element = {Tensor(DType::kInt64, {16})};
  for ([[maybe_unused]] auto iteration : state) {
    queue.Enqueue(copy ? Tuple(element) : std::move(element));
    element = *queue.Dequeue();
  }
}
BENCHMARK_CAPTURE(EnqueueDequeue, moved, false);
BENCHMARK_CAPTURE(EnqueueDequeue, copied, true);

// The least that padding can cost: a memcpy and a memset per row, into memory
// that is already there.
void PadByHand(const std::vector<Tensor>& rows, size_t row_bytes, char* out) {
  for (const Tensor& row : rows) {
    const size_t bytes = row.size() * sizeof(float);
    std::memcpy(out, row.data(), bytes);
    std::memset(out + bytes, 0, row_bytes - bytes);
    out += row_bytes;
  }
  benchmark::ClobberMemory();
}

// Rows of float32 [length, width], with lengths uniform in 1..longest. Each
// iteration times DequeueMany with its result's release, and PadByHand, both
// just after the same enqueues; `ratio` is that of their median times. The rows
// stay alive, since freeing them would cost either way alike.
void PaddedDequeueMany(benchmark::State& state) {
  const int64_t batch = state.range(0);
  const int64_t longest = state.range(1);
  const int64_t width = state.range(2);
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): the same rows every time.
  std::vector<Tensor> rows;
  for (int64_t i = 0; i < batch; ++i) {
    const auto length =
        i == 0 ? longest : 1 + static_cast<int64_t>(random() % longest);
    rows.emplace_back(DType::kFloat32,
                      width == 1 ? Shape{length} : Shape{length, width});
  }
  PaddingFIFOQueue queue(
      {DType::kFloat32},
      {.shapes = {width == 1 ? Shape{-1} : Shape{-1, width}}});
  Tensor by_hand(DType::kFloat32, {batch, longest, width});

  const auto time = [](const auto& work) {
    const Clock::time_point start = Clock::now();
    work();
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  const auto enqueue = [&] {
    for (const Tensor& row : rows) queue.Enqueue({row});
  };
  std::vector<double> ours;
  std::vector<double> floor;
  for ([[maybe_unused]] auto iteration : state) {
    enqueue();
    floor.push_back(time([&] {
      PadByHand(rows, longest * width * sizeof(float),
                static_cast<char*>(by_hand.data()));
    }));
    queue.DequeueMany(batch);
    enqueue();
    ours.push_back(
        time([&] { benchmark::DoNotOptimize(queue.DequeueMany(batch)); }));
    state.SetIterationTime(ours.back());
    PadByHand(rows, longest * width * sizeof(float),
              static_cast<char*>(by_hand.data()));
  }
  const auto median = [](std::vector<double>& times) {
    std::sort(times.begin(), times.end());
    return times[times.size() / 2];
  };
  state.counters["ratio"] = median(ours) / median(floor);
  state.SetBytesProcessed(state.iterations() *
                          static_cast<int64_t>(by_hand.byte_size()));
}
BENCHMARK(PaddedDequeueMany)
    ->ArgNames({"batch", "longest", "width"})
    ->Args({256, 128, 1})
    ->Args({256, 1024, 1})
    ->Args({256, 4096, 1})
    ->Args({32, 1000, 80})
    ->Args({64, 224, 672})
    ->UseManualTime()
    ->MinTime(0.1)
    ->Unit(benchmark::kMicrosecond);

// Filename queue, a WholeFileReader per core, a PaddingFIFOQueue of 1,024, and
// batches of 256.
void ClassicPath(benchmark::State& state, const std::string& files) {
  constexpr int64_t kBatch = 256;
  Coordinator coordinator;
  const Queue filenames = FilenameProducer(files).Start(coordinator);
  PaddingFIFOQueue queue({DType::kString},
                         {.capacity = 1024, .shapes = {Shape{}}});
  std::vector<Producer> producers;
  for (int i = 0; i < DefaultThreads(); ++i) {
    producers.emplace_back(WholeFileReader(), filenames, [](KeyValue file) {
      return Tuple{std::move(file.value)};
    });
  }
  QueueRunner(queue, producers).Start(coordinator);
  // So that what was read ahead does not count.
  for (int i = 0; i < 8; ++i) queue.DequeueMany(kBatch);
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(queue.DequeueMany(kBatch));
  }
  state.SetItemsProcessed(state.iterations() * kBatch);
}

}  // namespace
}  // namespace pipeline

int main(int argc, char** argv) {
  // Until a process has had a second thread, its locks and counts are cheaper.
  std::thread([] {}).join();
  benchmark::Initialize(&argc, argv);
  if (argc > 1) {
    benchmark::RegisterBenchmark("ClassicPath", pipeline::ClassicPath,
                                 std::string(argv[1]))
        ->UseRealTime()
        ->MinTime(2)
        ->Unit(benchmark::kMicrosecond);
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
