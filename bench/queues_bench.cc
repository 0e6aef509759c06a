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
void PadByHand(const std::vector<Tensor>& rows, Tensor& batch) {
  const size_t row_bytes = batch.byte_size() / rows.size();
  auto* out = static_cast<char*>(batch.data());
  for (const Tensor& row : rows) {
    const size_t bytes = row.size() * sizeof(float);
    std::memcpy(out, row.data(), bytes);
    std::memset(out + bytes, 0, row_bytes - bytes);
    out += row_bytes;
  }
  benchmark::ClobberMemory();
}

template <typename Work>
double Seconds(const Work& work) {
  const Clock::time_point start = Clock::now();
  work();
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double Median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

// Rows of float32 [length, width], with lengths uniform in 1..longest. Each
// iteration times PadByHand, and DequeueMany with its result's release, under
// like conditions; `ratio` is that of their medians. The rows stay alive, since
// freeing them would cost both alike. If `cold`, they come from a set larger
// than the CPU's caches; otherwise the same rows serve every batch.
void PaddedDequeueMany(benchmark::State& state) {
  constexpr size_t kColdBytes = size_t{256} << 20;
  const int64_t batch = state.range(0);
  const int64_t longest = state.range(1);
  const int64_t width = state.range(2);
  const bool cold = state.range(3) != 0;
  const auto shape = [width](int64_t length) {
    return width == 1 ? Shape{length} : Shape{length, width};
  };
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): the same rows every time.
  std::uniform_int_distribution<int64_t> length(1, longest);
  std::vector<std::vector<Tensor>> sets;
  for (size_t bytes = 0; sets.empty() || (cold && bytes < kColdBytes);) {
    std::vector<Tensor>& rows = sets.emplace_back();
    for (int64_t i = 0; i < batch; ++i) {
      rows.emplace_back(DType::kFloat32,
                        shape(i == 0 ? longest : length(random)));
      bytes += rows.back().byte_size();
    }
  }
  PaddingFIFOQueue queue({DType::kFloat32}, {.shapes = {shape(-1)}});
  Tensor by_hand(DType::kFloat32, {batch, longest, width});

  size_t turn = 0;
  const auto enqueue = [&]() -> const std::vector<Tensor>& {
    const std::vector<Tensor>& rows = sets[turn++ % sets.size()];
    for (const Tensor& row : rows) queue.Enqueue({row});
    return rows;
  };
  std::vector<double> floor;
  std::vector<double> ours;
  for ([[maybe_unused]] auto iteration : state) {
    // Each is timed just after the other has run, and after the same enqueues.
    const std::vector<Tensor>& rows = enqueue();
    floor.push_back(Seconds([&] { PadByHand(rows, by_hand); }));
    queue.DequeueMany(batch);
    PadByHand(rows, by_hand);
    enqueue();
    ours.push_back(Seconds([&] { queue.DequeueMany(batch); }));
    state.SetIterationTime(ours.back());
  }
  state.counters["ratio"] = Median(ours) / Median(floor);
  state.counters["extra_ns_per_row"] =
      1e9 * (Median(ours) - Median(floor)) / static_cast<double>(batch);
}
BENCHMARK(PaddedDequeueMany)
    ->ArgNames({"batch", "longest", "width", "cold"})
    ->ArgsProduct({{256}, {128, 1024, 2048, 4096}, {1}, {0, 1}})
    ->ArgsProduct({{32}, {1000}, {80}, {0, 1}})
    ->ArgsProduct({{64}, {224}, {672}, {0, 1}})
    ->UseManualTime()
    ->Iterations(200)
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
  producers.reserve(DefaultThreads());
  for (int i = 0; i < DefaultThreads(); ++i) {
    producers.emplace_back(WholeFileReader(), filenames, [](KeyValue file) {
      return Tuple{std::move(file.value)};
    });
  }
  QueueRunner(queue, producers).Start(coordinator);
  // An epoch first, to bring the files into the page cache.
  const int64_t count = std::ssize(ExpandFiles(files));
  for (int64_t done = 0; done < count; done += kBatch)
    queue.DequeueMany(kBatch);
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
