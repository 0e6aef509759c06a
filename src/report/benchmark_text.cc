// The printed forms of a BenchmarkResult.

#include <fmt/core.h>

#include <cmath>

#include "pipeline/benchmark.h"
#include "src/report/stats_text.h"

namespace pipeline {
namespace {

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
