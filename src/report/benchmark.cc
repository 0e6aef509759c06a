#include "pipeline/benchmark.h"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/core.h>

#include "pipeline/printable.h"
#include "src/base/fail.h"
#include "src/metrics/usage.h"

namespace pipeline {
namespace {

// A histogram of waits in bins that are 1% wide, so that its size is bounded.
class WaitCounts {
 public:
  void Add(double seconds) {
    const double nanoseconds = std::max(seconds * 1e9, 1.0);
    ++counts_[std::lround(std::log(nanoseconds) * kClassesPerE)];
    ++total_;
    max_ = std::max(max_, seconds);
  }

  // The smallest wait that this percentage of all waits do not exceed.
  double PercentileMs(int64_t percent) const {
    int64_t seen = 0;
    for (const auto& [number, count] : counts_) {
      seen += count;
      if (seen == total_) break;
      if (seen * 100 < total_ * percent) continue;
      return std::exp(static_cast<double>(number) / kClassesPerE) / 1e6;
    }
    return max_ * 1e3;
  }

 private:
  static constexpr double kClassesPerE = 100;

  std::map<int64_t, int64_t> counts_;
  int64_t total_ = 0;
  double max_ = 0;
};

const BenchmarkOptions& CheckBenchmark(const BenchmarkOptions& options) {
  using internal::CheckPositive;
  using internal::FailArgument;
  constexpr double kHourMs = 3.6e6;
  if (!(options.step_ms >= 0) || options.step_ms > kHourMs) {
    FailArgument("step_ms is {}, but must be from 0 to an hour.",
                 options.step_ms);
  }
  CheckPositive("passes", options.passes);
  CheckPositive("max_batches", options.max_batches.value_or(1));
  if (options.max_seconds && !(*options.max_seconds > 0)) {
    FailArgument("max_seconds is {}, but must be more than 0.",
                 *options.max_seconds);
  }
  return options;
}

// Three figures or so, and never an exponent.
std::string BenchFigure(double value) {
  if (value >= 100) return Grouped(std::llround(value));
  const int decimals = value >= 10 ? 1 : value >= 1 ? 2 : 3;
  return fmt::format("{:.{}f}", value, decimals);
}

std::string BenchMebibytes(int64_t bytes) {
  return BenchFigure(static_cast<double>(bytes) / (1 << 20)) + " MiB";
}

}  // namespace

struct BenchmarkTimer::State {
  using Clock = std::chrono::steady_clock;

  explicit State(const BenchmarkOptions& given) : options(given) {}

  // Seconds since the start, as all the times here are.
  double Now() const {
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

  BenchmarkOptions options;
  BenchmarkResult result;
  WaitCounts waits;
  internal::UsageWatch usage;
  double untimed_cpu = 0;
  double first_batch = 0;
  double waited = 0;                      // After the first batch.
  std::optional<double> waiting_since{};  // Likewise.
  Clock::time_point start = Clock::now();
};

BenchmarkTimer::BenchmarkTimer(const BenchmarkOptions& options)
    : state_(std::make_unique<State>(CheckBenchmark(options))) {}

BenchmarkTimer::~BenchmarkTimer() = default;

void BenchmarkTimer::BeginStep() {
  State& state = *state_;
  const double now = state.Now();
  if (++state.result.batches == 1) {
    state.first_batch = now;
    state.usage.Prompt();  // Workers have started, and may soon be gone.
  } else if (const auto since = std::exchange(state.waiting_since, {})) {
    state.waits.Add(now - *since);
    state.waited += now - *since;
  }
}

bool BenchmarkTimer::EndStep(int64_t records) {
  State& state = *state_;
  const BenchmarkOptions& options = state.options;
  const double now = state.Now();
  state.result.records += records;
  state.result.limited =
      (options.max_batches && state.result.batches >= *options.max_batches) ||
      (options.max_seconds && now - state.first_batch >= *options.max_seconds);
  if (!state.result.limited) state.waiting_since = now;
  return !state.result.limited;
}

bool BenchmarkTimer::EndPass() {
  return ++state_->result.passes_completed < state_->options.passes;
}

void BenchmarkTimer::Untimed(const std::function<void()>& work) {
  const State::Clock::time_point before = State::Clock::now();
  const double cpu = internal::UsageWatch::CpuSecondsOfThread();
  work();
  state_->untimed_cpu += internal::UsageWatch::CpuSecondsOfThread() - cpu;
  state_->start += State::Clock::now() - before;
}

BenchmarkResult BenchmarkTimer::Finish() {
  State& state = *state_;
  const double now = state.Now();
  const internal::TreeUsage usage = state.usage.Finish();
  const auto ratio = [](double part, double whole) {
    return whole > 0 ? part / whole : 0;
  };
  BenchmarkResult result = state.result;
  result.seconds = now;
  result.records_per_second = ratio(static_cast<double>(result.records), now);
  result.batches_per_second = ratio(static_cast<double>(result.batches), now);
  result.first_batch_ms = state.first_batch * 1e3;
  result.latency_p50_ms = state.waits.PercentileMs(50);
  result.latency_p90_ms = state.waits.PercentileMs(90);
  result.latency_p99_ms = state.waits.PercentileMs(99);
  result.latency_max_ms = state.waits.PercentileMs(100);
  result.step_ms = state.options.step_ms;
  // The wait for the end of the data is a wait too.
  const double waited = state.waited + now - state.waiting_since.value_or(now);
  result.wait_share = std::min(ratio(waited, now - state.first_batch), 1.0);
  result.cpu_seconds = std::max(usage.cpu_seconds - state.untimed_cpu, 0.0);
  result.start_memory_bytes = usage.start_memory;
  result.peak_memory_bytes = usage.peak_memory;
  result.processes = usage.processes;
  return result;
}

std::vector<std::pair<std::string, std::string>> BenchmarkResult::Lines()
    const {
  std::string read =
      fmt::format("{} in {}, {:.3f} s", Counted(records, "record"),
                  Counted(batches, "batch"), seconds);
  if (passes_completed > 1) {
    read += ", " + Counted(passes_completed, "pass");
  }
  if (limited) read += ", stopped at the limit";
  std::vector<std::pair<std::string, std::string>> lines = {
      {"read", read},
      {"records/s", BenchFigure(records_per_second)},
      {"batches/s", BenchFigure(batches_per_second)},
  };
  if (batches > 0) {
    lines.emplace_back("first batch", BenchFigure(first_batch_ms) + " ms");
  }
  if (batches > 1) {
    lines.emplace_back(
        "latency",
        fmt::format("p50 {}, p90 {}, p99 {}, max {} ms",
                    BenchFigure(latency_p50_ms), BenchFigure(latency_p90_ms),
                    BenchFigure(latency_p99_ms), BenchFigure(latency_max_ms)));
  }
  if (step_ms > 0) {
    lines.emplace_back(
        "trainer",
        fmt::format("waited {:.1f}% of the time, with steps of {} ms",
                    100 * wait_share, step_ms));
  }
  std::string cpu = fmt::format("{:.3f} s, {:.2f} cores", cpu_seconds,
                                seconds > 0 ? cpu_seconds / seconds : 0);
  if (processes > 1) cpu += ", in " + Counted(processes, "process");
  lines.emplace_back("CPU", cpu);
  lines.emplace_back(
      "peak memory",
      fmt::format("{}, from {} at the start", BenchMebibytes(peak_memory_bytes),
                  BenchMebibytes(start_memory_bytes)));
  return lines;
}

std::string BenchmarkResult::ToString() const {
  std::string text;
  for (const auto& [label, line] : Lines()) {
    text += fmt::format("{:13}{}\n", label, line);
  }
  return text;
}

}  // namespace pipeline
