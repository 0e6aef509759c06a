// The printed forms of a BenchmarkResult.

#include <fmt/core.h>

#include <cmath>

#include "pipeline/benchmark.h"
#include "src/metrics/stats_text.h"

namespace pipeline {
namespace {

// Three figures or so, and never an exponent.
std::string BenchFigure(double value) {
  if (value >= 100) return internal::CountText(std::llround(value));
  const int decimals = value >= 10 ? 1 : value >= 1 ? 2 : 3;
  return fmt::format("{:.{}f}", value, decimals);
}

std::string BenchCount(int64_t count, std::string_view noun,
                       std::string_view plural) {
  return fmt::format("{} {}{}", internal::CountText(count), noun,
                     count == 1 ? "" : plural);
}

std::string BenchMebibytes(int64_t bytes) {
  return BenchFigure(static_cast<double>(bytes) / (1 << 20)) + " MiB";
}

}  // namespace

std::vector<std::pair<std::string, std::string>> BenchmarkResult::Lines()
    const {
  std::string read =
      fmt::format("{} in {}, {:.3f} s", BenchCount(records, "record", "s"),
                  BenchCount(batches, "batch", "es"), seconds);
  if (passes_completed > 1) {
    read += ", " + BenchCount(passes_completed, "pass", "es");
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
  if (processes > 1) cpu += ", in " + BenchCount(processes, "process", "es");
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

std::string BenchmarkResult::ToJson() const {
  std::string json;
  const auto add = [&json](std::string_view name, auto value) {
    json += fmt::format("{}\"{}\": {}", json.empty() ? "{" : ", ", name, value);
  };
  // With a point, so that a reader's type does not depend on the value.
  const auto add_real = [&add](std::string_view name, double value) {
    add(name, fmt::format("{:.16e}", value));
  };
  add("records", records);
  add("batches", batches);
  add("passes_completed", passes_completed);
  add("limited", limited);
  add_real("seconds", seconds);
  add_real("records_per_second", records_per_second);
  add_real("batches_per_second", batches_per_second);
  add_real("first_batch_ms", first_batch_ms);
  add_real("latency_p50_ms", latency_p50_ms);
  add_real("latency_p90_ms", latency_p90_ms);
  add_real("latency_p99_ms", latency_p99_ms);
  add_real("latency_max_ms", latency_max_ms);
  add_real("step_ms", step_ms);
  add_real("wait_share", wait_share);
  add_real("cpu_seconds", cpu_seconds);
  add("start_memory_bytes", start_memory_bytes);
  add("peak_memory_bytes", peak_memory_bytes);
  add("processes", processes);
  return json + "}";
}

}  // namespace pipeline
