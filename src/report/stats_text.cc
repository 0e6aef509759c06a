#include "src/report/stats_text.h"

#include <algorithm>

#include "src/base/fail.h"

namespace pipeline {
namespace internal {
namespace {

size_t CharactersIn(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

std::string Wrapped(std::string_view text) {
  constexpr size_t kWidth = 100;
  std::string lines;
  while (text.size() > kWidth) {
    const size_t end =
        std::min(text.rfind(' ', kWidth), text.find(' ', kWidth));
    if (end == std::string_view::npos) break;
    lines.append(text.substr(0, end)).push_back('\n');
    text.remove_prefix(end + 1);
  }
  return lines.append(text);
}

// Leaves out the columns that have only a heading.
std::string Aligned(const std::vector<std::vector<std::string>>& rows) {
  constexpr size_t kTextColumns = 2;
  std::vector<std::string> lines(rows.size());
  for (size_t column = 0; column < rows[0].size(); ++column) {
    size_t width = 0;
    for (size_t i = 1; i < rows.size(); ++i)
      width = std::max(width, CharactersIn(rows[i][column]));
    if (width == 0) continue;
    width = std::max(width, rows[0][column].size());
    for (size_t i = 0; i < rows.size(); ++i) {
      const std::string& cell = rows[i][column];
      const std::string gap(width - CharactersIn(cell), ' ');
      lines[i] += (column < kTextColumns ? cell + gap : gap + cell) + "  ";
    }
  }
  std::string table;
  for (const std::string& line : lines)
    table += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  return table;
}

std::string TotalsText(const LoaderStats& stats) {
  std::string text = fmt::format(
      "Handed out: {} in {}, of which the loop waited {} ({}).\n"
      "Read: {} records, {}, {} files completed.",
      Grouped(stats.elements), SecondsText(stats.loop_seconds),
      SecondsText(stats.wait_seconds), PercentText(stats.wait_share()),
      Grouped(stats.records_read), BytesText(stats.bytes_read),
      Grouped(stats.files_completed));
  if (stats.records_dropped > 0) {
    text +=
        fmt::format(" Dropped: {} records.", Grouped(stats.records_dropped));
  }
  if (stats.elements_left > 0 || stats.padding_batches > 0) {
    text += fmt::format("\nTo end with the other ranks: {} left out, {} added.",
                        Grouped(stats.elements_left),
                        Grouped(stats.padding_batches));
  }
  return text + fmt::format(
                    "\nCPU: {} with threads={}, of which the driver's serial "
                    "work is {} ({}).\n",
                    SecondsText(stats.cpu_seconds), stats.threads,
                    SecondsText(stats.driver_seconds),
                    PercentText(stats.driver_share()));
}

}  // namespace

std::string FullPlaceText(const Location& location) {
  if (location.file.empty()) return "";
  return fmt::format("{}:{}", location.file, location.line);
}

std::string PlaceText(const Location& location) {
  return FullPlaceText(location).substr(location.file.rfind('/') + 1);
}

std::string OpsDoneBy(const LoaderStats& stats, const OpStats& op) {
  std::string names;
  for (const OpStats& other : stats.ops) {
    if (other.done_by == op.name)
      names += (names.empty() ? "" : " and ") + other.name;
  }
  return names;
}

std::vector<std::string> TableNotes(const LoaderStats& stats) {
  std::vector<std::string> notes;
  for (const OpStats& op : stats.ops) {
    if (const std::string names = OpsDoneBy(stats, op); !names.empty()) {
      notes.push_back(fmt::format("The time of {} includes the work of {}.",
                                  op.name, names));
    }
    const bool by_length = std::ranges::any_of(
        op.mixed, [](const MixInputStats& input) { return input.length > 0; });
    for (const MixInputStats& input : op.mixed) {
      notes.push_back(fmt::format(
          "Input {} of {}: {} of the {}, for a weight of {}; repeated {} "
          "times.",
          input.name, op.name, PercentText(input.share),
          by_length ? "length" : "records", PercentText(input.weight),
          Grouped(input.repeats)));
    }
  }
  return notes;
}

std::vector<std::vector<std::string>> StatsCells(const LoaderStats& stats) {
  const auto time = [](double seconds) {
    return seconds > 0 ? SecondsText(seconds) : "";
  };
  const auto share = [](std::optional<double> value) {
    return value ? PercentText(*value) : "";
  };
  std::vector<std::vector<std::string>> rows = {
      {"op", "made at", "records", "bytes", "CPU", "share", "on workers",
       "blocked", "lock", "awaited", "buffer", "padding"}};
  for (const OpStats& op : stats.ops) {
    rows.push_back({op.name, PlaceText(op.location), Grouped(op.records),
                    BytesText(op.bytes), SecondsText(op.cpu_seconds),
                    PercentText(Fraction(op.cpu_seconds, stats.cpu_seconds)),
                    time(op.worker_seconds), time(op.blocked_seconds),
                    time(op.lock_seconds),
                    op.awaited_seconds ? SecondsText(*op.awaited_seconds) : "",
                    share(op.buffer_fill), share(op.padding_share)});
  }
  return rows;
}

}  // namespace internal

double LoaderStats::wait_share() const {
  return internal::Fraction(wait_seconds, loop_seconds);
}

double LoaderStats::driver_share() const {
  return internal::Fraction(driver_seconds, cpu_seconds);
}

std::string LoaderStats::ToString() const {
  std::string text = internal::Aligned(internal::StatsCells(*this));
  for (const std::string& note : internal::TableNotes(*this))
    text += note + "\n";
  return text + "\n" + internal::TotalsText(*this) + "\n" +
         internal::Wrapped(verdict().text) + "\n";
}

}  // namespace pipeline
