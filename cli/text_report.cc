#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "cli/media_report.h"
#include "cli/messages.h"
#include "cli/report.h"

namespace pipeline::cli {
namespace {

// Never rounds to 100% or to 0%.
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

// `field` is the one that was tokenised, or is empty.
std::string TokenCount(int64_t tokens, const std::string& field) {
  return Grouped(tokens) + (field.empty() ? "" : ", from '" + field + "'");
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
  if (std::ranges::none_of(inspection.files, &InspectedFile::HasFormat)) {
    return "unknown";
  }
  if (survey.records() == 0 || !inspection.tokenized.empty() ||
      inspection.format->records != RecordKind::kSerialized) {
    return std::string(inspection.format->title);
  }
  if (survey.others == 0) {
    return fmt::format("TFRecord of {}s", survey.Payload());
  }
  if (survey.others == survey.records()) return "TFRecord, not of Examples";
  return fmt::format("TFRecord of Examples, and {} of another kind",
                     Counted(survey.others, "record"));
}

std::string FeatureTable(const FeatureSummaries& features, int64_t records,
                         const std::string& heading) {
  if (features.empty()) return "";
  const bool sequences = heading == "sequence";
  Rows rows = {{heading, "type", "present", "no kind", "length"}};
  for (const auto& [name, feature] : features) {
    std::vector<std::string> lengths;
    if (sequences) lengths.push_back("steps:  " + Distribution(feature.steps));
    lengths.push_back((sequences ? "values: " : "") +
                      Distribution(feature.lengths));
    if (feature.string_bytes.count() > 0) {
      lengths.push_back("bytes:  " + Distribution(feature.string_bytes));
    }
    std::string type = feature.types.empty() ? "-" : TypeName(feature);
    if (const auto media = feature.MainMedia()) {
      type += fmt::format(" ({})", MediaName(*media));
    }
    std::vector<std::string> row = {
        name, type, Percentage(feature.present, records),
        feature.without_kind > 0 ? Grouped(feature.without_kind) : "-"};
    for (std::string& line : lengths) {
      row.push_back(std::move(line));
      rows.push_back(std::exchange(row, {"", "", "", ""}));
    }
  }
  if (heading == "field") {  // Only an Example's features can have no kind.
    for (auto& row : rows) row.erase(row.begin() + 3);
  }
  return "\n" + Table(std::move(rows));
}

// A line for each.
std::string ErrorLines(const std::vector<Skipped>& errors) {
  std::string lines;
  for (const auto& [error, end] : errors) {
    lines += Escaped(ErrorText(error));
    if (end && *end >= 0)
      lines += fmt::format(" Reading went on at offset {}.", *end);
    if (end == -1 && error.place() != nullptr)
      lines += " The file was read no further.";
    lines += '\n';
  }
  return errors.empty() ? "" : lines + "\n";
}

// "10 to 12", or "10".
template <typename Show>
std::string RangeText(const std::vector<WrittenShard>& shards,
                      int64_t WrittenShard::*member, const Show& show) {
  const auto [low, high] = std::ranges::minmax(shards, {}, member);
  const std::string min = show(low.*member);
  const std::string max = show(high.*member);
  return min == max ? min : min + " to " + max;
}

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
  if (!result.tokenized.empty())
    stages += fmt::format(" > tokenize '{}'", result.tokenized);
  for (const auto& [field, media] : schema.media) {
    stages += fmt::format(" > decode {} '{}'", MediaName(media), field);
    if (media == Media::kImage)
      stages += fmt::format(" > crop {}", options.crop);
  }
  const bool unparsed = result.format->records == RecordKind::kSerialized &&
                        schema.empty() && result.tokenized.empty();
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

std::vector<std::string> RowOf(const GraphOpCreation& op,
                               const StackFrames& frames) {
  const std::string inputs = fmt::to_string(fmt::join(op.input_names(), " "));
  const std::optional<Location> at = MadeAt(op, frames);
  return {op.op_name(), op.op_type(), inputs.empty() ? "-" : inputs,
          at ? fmt::format("{}:{}", at->file, at->line) : "-"};
}

}  // namespace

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
  Rows rows = {
      {"files", fmt::format("{}, {}", Grouped(std::ssize(inspection.files)),
                            ByteCount(bytes))},
      {"format", FormatAndPayload(inspection)},
      {"compression", Compressions(inspection)},
      {"records", records},
      {"record bytes", Distribution(survey.record_bytes)},
  };
  if (inspection.tokens) {
    rows.push_back({"tokens", TokenCount(inspection.tokens->total(),
                                         inspection.tokenized)});
    rows.push_back({"record tokens", Distribution(*inspection.tokens)});
  }
  std::string report = Table(std::move(rows));
  report += FeatureTable(survey.features, survey.records(),
                         inspection.format->records == RecordKind::kSerialized
                             ? "feature"
                             : "field");
  report += FeatureTable(survey.sequences, survey.records(), "sequence");
  if (survey.untracked > 0) {
    report += fmt::format(
        "\nThere are too many names to list. The others occur {} in all.\n",
        Counted(survey.untracked, "time"));
  }
  for (const FeatureSummaries* all : {&survey.features, &survey.sequences}) {
    for (const auto& [name, feature] : *all) {
      if (!feature.headers.empty())
        report += MediaTables(name, feature.headers);
    }
  }
  for (const auto& [name, files] : inspection.followed)
    report += MediaTables(name, files);
  return report;
}

std::string TextReport(const Verification& result) {
  Rows rows = {
      {"files", fmt::format("{}, {}", Grouped(result.files),
                            ByteCount(result.file_bytes))},
      {"format", std::string(result.format->title)},
  };
  for (const auto& [field, media] : result.decoded) {
    rows.push_back(
        {"decoded", fmt::format("{} '{}'", MediaName(media), field)});
  }
  rows.push_back({"sound", Counted(result.records, "record")});
  if (result.followed)
    rows.push_back({"followed", Counted(*result.followed, "sound file")});
  rows.push_back(
      {"errors", Grouped(std::ssize(result.errors)) +
                     (result.complete ? "" : ", and then reading stopped")});
  for (const std::string& note : result.notes) rows.push_back({"note", note});
  return ErrorLines(result.errors) + Table(std::move(rows));
}

std::string TextReport(const Conversion& result) {
  const std::string counts =
      RangeText(result.shards, &WrittenShard::records, Grouped);
  Rows rows = {
      {"read", fmt::format("{}, from {}", Counted(result.records, "record"),
                           result.format->title)},
      {"wrote", result.spec},
      {"each shard",
       fmt::format("{} record{}, {}", counts, counts == "1" ? "" : "s",
                   RangeText(result.shards, &WrittenShard::bytes, ByteCount))},
  };
  if (result.tokens)
    rows.push_back({"tokens", TokenCount(*result.tokens, result.tokenized)});
  if (!result.skipped.empty()) {
    rows.push_back({"skipped", Grouped(std::ssize(result.skipped))});
  }
  if (!result.classes.empty()) {
    rows.push_back({"classes", fmt::format("{}, from '{}' to '{}'",
                                           Grouped(std::ssize(result.classes)),
                                           result.classes.front(),
                                           result.classes.back())});
  }
  for (const std::string& note : result.notes) rows.push_back({"note", note});
  Rows features = {{"feature", "type", "shape"}};
  for (const auto& [name, feature] : result.features) {
    features.push_back({name, std::string(DTypeName(feature.dtype)),
                        ShapeString(feature.shape)});
  }
  return ErrorLines(result.skipped) + Table(std::move(rows)) +
         (result.features.empty() ? "" : "\n" + Table(std::move(features)));
}

std::string TextReport(const IndexSummary& summary) {
  return Table({
      {"files", Grouped(summary.files)},
      {"indexed now", Grouped(summary.files_indexed)},
      {"records", Grouped(summary.records)},
      {"index size", ByteCount(summary.index_bytes)},
  });
}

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
  if (run.tokens) rows.push_back({"tokens/s", Rate(run.TokensPerSecond())});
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

std::string TextReport(const GraphDump& dump) {
  if (dump.ops.empty()) return "The dump has no ops.\n";
  // TensorFlow mixes the ops of nested graphs.
  std::vector<const GraphOpCreation*> firsts;
  std::map<std::string, Rows> tables;
  for (const GraphOpCreation& op : dump.ops) {
    Rows& rows = tables[op.graph_id()];
    if (rows.empty()) {
      firsts.push_back(&op);
      rows.push_back({"op", "type", "inputs", "made at"});
    }
    rows.push_back(RowOf(op, dump.frames));
  }
  std::string text;
  for (const GraphOpCreation* op : firsts) {
    const Rows& rows = tables.at(op->graph_id());
    const std::string& name = op->graph_name();
    text += fmt::format("{}graph {}({}), {}\n{}", text.empty() ? "" : "\n",
                        name.empty() ? "" : Escaped(name) + " ",
                        Escaped(op->graph_id()),
                        Counted(std::ssize(rows) - 1, "op"), Table(rows));
  }
  return text;
}

}  // namespace pipeline::cli
