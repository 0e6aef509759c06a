// Measures anything that gives batches, as `infeed bench` does.
//
//   Loader loader(dataset);
//   std::cout << Benchmark(loader, [](const Element& batch) {
//     return batch["label"].dim(0);
//   }, {.step_ms = 20}).ToString();
//
// CPU time and memory are those of the whole process and its descendants, so
// measure one thing at a time. A BenchmarkTimer belongs to one thread.

#ifndef PIPELINE_BENCHMARK_H_
#define PIPELINE_BENCHMARK_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace pipeline {

struct BenchmarkOptions {
  // The consumer sleeps this long after each batch, as if it trained on a GPU.
  double step_ms = 0;
  int64_t passes = 1;
  // Either ends the run early. The seconds count from the first batch.
  std::optional<int64_t> max_batches{};
  std::optional<double> max_seconds = 10;
};

struct BenchmarkResult {
  int64_t records = 0;
  int64_t batches = 0;
  int64_t passes_completed = 0;
  bool limited = false;  // By max_batches or max_seconds.
  double seconds = 0;    // With the start and the steps.
  double records_per_second = 0;
  double batches_per_second = 0;
  double first_batch_ms = 0;
  // Of the waits for the batches after the first, to within 1%.
  double latency_p50_ms = 0;
  double latency_p90_ms = 0;
  double latency_p99_ms = 0;
  double latency_max_ms = 0;
  double step_ms = 0;
  // Of the time after the first batch, what went on waiting: from 0 to 1.
  double wait_share = 0;
  double cpu_seconds = 0;
  // Resident bytes. What processes share counts once.
  int64_t start_memory_bytes = 0;
  int64_t peak_memory_bytes = 0;
  int64_t processes = 1;  // The most that were seen at once.

  // A label and a text for each line of ToString().
  std::vector<std::pair<std::string, std::string>> Lines() const;
  std::string ToString() const;
  // An object with the fields above.
  std::string ToJson() const;
};

// For a loop of your own. The run and its first wait begin with the timer.
class BenchmarkTimer {
 public:
  // Throws InvalidArgument if an option is out of range.
  explicit BenchmarkTimer(const BenchmarkOptions& options = {});
  BenchmarkTimer(const BenchmarkTimer&) = delete;
  BenchmarkTimer& operator=(const BenchmarkTimer&) = delete;
  ~BenchmarkTimer();

  // A batch has come, which ends a wait.
  void BeginStep();
  // Begins the next wait. False if a limit ends the run instead.
  bool EndStep(int64_t records);
  // False if it was the last pass.
  bool EndPass();
  // Between steps, does work whose time is left out of every figure.
  void Untimed(const std::function<void()>& work);

  BenchmarkResult Finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Loops over `batches` once per pass. `records(batch)` says how many it holds.
template <typename Batches, typename Count>
BenchmarkResult Benchmark(Batches& batches, const Count& records,
                          const BenchmarkOptions& options = {}) {
  const std::chrono::duration<double, std::milli> step(options.step_ms);
  BenchmarkTimer timer(options);
  do {
    for (const auto& batch : batches) {
      timer.BeginStep();
      std::this_thread::sleep_for(step);
      if (!timer.EndStep(records(batch))) return timer.Finish();
    }
  } while (timer.EndPass());
  return timer.Finish();
}

}  // namespace pipeline

#endif  // PIPELINE_BENCHMARK_H_
