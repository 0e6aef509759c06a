#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "cli/report.h"
#include "cli/text.h"

namespace pipeline::cli {
namespace {

std::string Rate(double per_second) {
  return per_second < 1000 ? fmt::format("{:.1f}", per_second)
                           : Grouped(std::llround(per_second));
}

// Never rounds to all or to none.
std::string Percentage(int64_t part, int64_t whole) {
  if (part == whole) return "100%";
  const double percent = 100 * static_cast<double>(part) / whole;
  if (percent < 0.1) return "<0.1%";
  return fmt::format("{:.1f}%", std::min(percent, 99.9));
}

std::string Distribution(const Histogram& lengths) {
  if (lengths.count() == 0) return "-";
  if (lengths.min() == lengths.max()) return std::to_string(lengths.min());
  return fmt::format("{} to {} (mean {:.1f}, p50 {}, p90 {}, p99 {})",
                     lengths.min(), lengths.max(), lengths.mean(),
                     lengths.Percentile(50), lengths.Percentile(90),
                     lengths.Percentile(99));
}

std::string Stages(const BenchResult& result) {
  const BenchOptions& options = result.options;
  const Schema& schema = result.schema;
  std::string stages = "read";
  if (options.shuffle > 0) stages += " > shuffle " + Grouped(options.shuffle);
  if (!schema.empty()) {
    stages += " > parse " + Counted(std::ssize(schema.features), "feature");
  }
  if (!schema.sequences.empty()) {
    stages += " and " + Counted(std::ssize(schema.sequences), "sequence");
  }
  return fmt::format(
      "{} > batch {}{}, on {}", stages, Grouped(options.batch_size),
      schema.empty() ? " as bytes" : "", Counted(options.threads, "thread"));
}

std::string Compressions(const Inspection& inspection) {
  std::map<std::string_view, int64_t> counts;
  for (const InspectedFile& file : inspection.files) {
    ++counts[file.compression ? CompressionName(*file.compression) : "unknown"];
  }
  std::string text;
  for (const auto& [name, count] : counts) {
    text.append(text.empty() ? "" : ", ").append(name);
    if (counts.size() > 1) text += fmt::format(" ({})", Counted(count, "file"));
  }
  return text;
}

std::string FormatAndPayload(const Inspection& inspection) {
  const Survey& survey = inspection.survey;
  if (std::none_of(inspection.files.begin(), inspection.files.end(),
                   [](const auto& file) { return file.IsTFRecord(); })) {
    return "unknown";
  }
  if (survey.records() == 0) return "TFRecord";
  if (survey.others == 0) {
    return fmt::format("TFRecord of {}s", survey.Payload());
  }
  if (survey.others == survey.records()) return "TFRecord, not of Examples";
  return fmt::format("TFRecord of Examples, and {} of another kind",
                     Counted(survey.others, "record"));
}

std::string FeatureTable(const FeatureSummaries& features, int64_t records,
                         bool sequences) {
  if (features.empty()) return "";
  Rows rows = {{sequences ? "sequence" : "feature", "type", "present",
                "no kind", "length"}};
  for (const auto& [name, feature] : features) {
    std::vector<std::string> lengths;
    if (sequences) lengths.push_back("steps:  " + Distribution(feature.steps));
    lengths.push_back((sequences ? "values: " : "") +
                      Distribution(feature.lengths));
    if (feature.string_bytes.count() > 0) {
      lengths.push_back("bytes:  " + Distribution(feature.string_bytes));
    }
    std::vector<std::string> row = {
        name, feature.types.empty() ? "-" : TypeName(feature),
        Percentage(feature.present, records),
        feature.without_kind > 0 ? Grouped(feature.without_kind) : "-"};
    for (std::string& line : lengths) {
      row.push_back(std::move(line));
      rows.push_back(std::exchange(row, {"", "", "", ""}));
    }
  }
  return "\n" + Table(std::move(rows));
}

}  // namespace

std::string TextReport(const BenchResult& result) {
  std::string read =
      fmt::format("{} in {}, {:.3f} s", Counted(result.records, "record"),
                  Counted(result.batches, "batch"), result.seconds);
  if (result.error) {
    read += ", until the error";
  } else if (result.options.passes > 1) {
    read += ", " + Counted(result.options.passes, "pass");
  }
  Rows rows = {
      {"files", fmt::format("{}, {}", Grouped(result.files),
                            ByteCount(result.file_bytes))},
      {"pipeline", Stages(result)},
      {"read", read},
      {},
      {"records/s", Rate(result.PerSecond(result.records))},
      {"MB/s", Rate(result.PerSecond(result.bytes_read) / 1e6) + " as stored"},
      {"batches/s", Rate(result.PerSecond(result.batches))},
      {"padding",
       fmt::format("{:.1f}% of the values", 100 * result.PaddingShare())},
      {"peak memory",
       fmt::format("{:.1f} MiB",
                   static_cast<double>(result.peak_memory) / (1 << 20))},
  };
  if (!result.schema.notes.empty()) rows.emplace_back();
  for (const std::string& note : result.schema.notes) {
    rows.push_back({"note", note});
  }
  return Table(std::move(rows));
}

std::string TextReport(const Inspection& inspection) {
  const Survey& survey = inspection.survey;
  int64_t bytes = 0;
  int64_t faulty = 0;
  for (const InspectedFile& file : inspection.files) {
    bytes += file.bytes;
    faulty += file.error ? 1 : 0;
  }
  std::string records = Grouped(survey.records());
  if (inspection.limited) records += ", stopped at the limit";
  if (faulty > 0) {
    records +=
        fmt::format(", with {} not read to the end", Counted(faulty, "file"));
  }
  std::string report = Table({
      {"files", fmt::format("{}, {}", Grouped(std::ssize(inspection.files)),
                            ByteCount(bytes))},
      {"format", FormatAndPayload(inspection)},
      {"compression", Compressions(inspection)},
      {"records", records},
      {"record bytes", Distribution(survey.record_bytes)},
  });
  report += FeatureTable(survey.features, survey.records(), false);
  report += FeatureTable(survey.sequences, survey.records(), true);
  if (survey.untracked > 0) {
    report += fmt::format(
        "\nThere are too many names to list. The others occur {} in all.\n",
        Counted(survey.untracked, "time"));
  }
  return report;
}

}  // namespace pipeline::cli
