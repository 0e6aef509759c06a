// The text report of `infeed bench`.

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "cli/report.h"
#include "cli/text.h"

namespace pipeline::cli {
namespace {

std::string Rate(double per_second) {
  return per_second < 1000 ? fmt::format("{:.1f}", per_second)
                           : Grouped(std::llround(per_second));
}

std::string Stages(const BenchResult& result) {
  const BenchOptions& options = result.options;
  const Schema& schema = result.schema;
  std::string stages = fmt::format("read {}", result.format->title);
  if (options.shuffle_global) stages += " > shuffle globally";
  if (options.shuffle > 0) stages += " > shuffle " + Grouped(options.shuffle);
  if (!schema.empty()) {
    stages += " > parse " + Counted(std::ssize(schema.features), "feature");
  }
  if (!schema.sequences.empty()) {
    stages += " and " + Counted(std::ssize(schema.sequences), "sequence");
  }
  for (const auto& [field, media] : schema.media) {
    stages += fmt::format(" > decode {} '{}'", MediaName(media), field);
    if (media == Media::kImage)
      stages += fmt::format(" > crop {}", options.crop);
  }
  const bool unparsed =
      result.format->records == RecordKind::kSerialized && schema.empty();
  return fmt::format("{} > batch {}{}, on {}", stages,
                     Grouped(options.batch_size), unparsed ? " as bytes" : "",
                     Counted(result.runs.back().threads, "thread"));
}

std::string CacheState(const BenchResult& result) {
  if (!result.eviction) return "";
  if (result.eviction->complete()) return ", cold";
  return ", not known to be cold";
}

std::string SweepTable(const BenchResult& result) {
  const bool steps = result.options.timing.step_ms > 0;
  Rows rows = {{"threads", "records/s", "speed-up", "MB/s", "first ms",
                "p50 ms", "p99 ms", "CPU s", "peak MiB"}};
  if (steps) rows[0].emplace_back("waited");
  const double base = result.runs.front().figures.records_per_second;
  for (const BenchRun& run : result.runs) {
    const BenchmarkResult& figures = run.figures;
    rows.push_back({
        std::to_string(run.threads),
        Rate(figures.records_per_second),
        base > 0 ? fmt::format("{:.2f}", figures.records_per_second / base)
                 : "-",
        Rate(run.MegabytesPerSecond()),
        Rate(figures.first_batch_ms),
        fmt::format("{:.3f}", figures.latency_p50_ms),
        fmt::format("{:.3f}", figures.latency_p99_ms),
        fmt::format("{:.3f}", figures.cpu_seconds),
        Rate(static_cast<double>(figures.peak_memory_bytes) / (1 << 20)),
    });
    if (!steps) continue;
    rows.back().push_back(fmt::format("{:.1f}%", 100 * figures.wait_share));
  }
  return Table(std::move(rows));
}

}  // namespace

std::string TextReport(const BenchResult& result) {
  const BenchRun& run = result.runs.back();
  Rows rows = {
      {"files", fmt::format("{}, {}{}", Grouped(result.files),
                            ByteCount(result.file_bytes), CacheState(result))},
      {"pipeline", Stages(result)},
      {},
  };
  for (auto [label, text] : run.figures.Lines()) {
    if (label == "read" && result.error) text += ", until the error";
    rows.push_back({label, text});
  }
  rows.push_back({"MB/s", Rate(run.MegabytesPerSecond()) + " as stored"});
  rows.push_back({"padding", fmt::format("{:.1f}% of the values",
                                         100 * run.PaddingShare())});
  if (!result.notes.empty()) rows.emplace_back();
  for (const std::string& note : result.notes) rows.push_back({"note", note});
  std::string text = Table(std::move(rows));
  if (result.runs.size() > 1) text += "\n" + SweepTable(result);
  if (run.figures.batches > 0) text += "\n" + run.stats.ToString();
  return text;
}

}  // namespace pipeline::cli
