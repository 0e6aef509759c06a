#include "cli/media_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "cli/messages.h"

namespace pipeline::cli {
namespace {

// The commonest first.
std::vector<std::pair<std::string, int64_t>> Ranked(const Tally& tally) {
  std::vector<std::pair<std::string, int64_t>> ranked(tally.begin(),
                                                      tally.end());
  std::ranges::stable_sort(
      ranked, [](const auto& a, const auto& b) { return a.second > b.second; });
  return ranked;
}

// "JPEG (290), PNG (10)", or "JPEG".
std::string TallyText(const Tally& tally) {
  std::string text;
  for (const auto& [name, count] : Ranked(tally)) {
    text.append(text.empty() ? "" : ", ").append(name);
    if (tally.size() > 1) text += fmt::format(" ({})", Grouped(count));
  }
  return text;
}

std::string SpreadText(const Histogram& values, std::string (*show)(int64_t)) {
  if (values.min() == values.max()) return show(values.min());
  return fmt::format("{} to {} (median {})", show(values.min()),
                     show(values.max()), show(values.Percentile(50)));
}

std::string SecondsText(int64_t milliseconds) {
  return fmt::format("{:.2f} s", static_cast<double>(milliseconds) / 1000);
}

std::string TotalTimeText(double seconds) {
  if (seconds < 120) return fmt::format("{:.2f} s", seconds);
  if (seconds < 7200) return fmt::format("{:.1f} minutes", seconds / 60);
  return fmt::format("{:.1f} hours", seconds / 3600);
}

void AddImageRows(const ImageSurvey& images, Rows& rows) {
  rows.push_back({"formats", TallyText(images.formats)});
  rows.push_back({"modes", TallyText(images.modes)});
  rows.push_back({"heights", SpreadText(images.heights, &Grouped)});
  rows.push_back({"widths", SpreadText(images.widths, &Grouped)});
  if (images.rotated == 0) return;
  rows.push_back(
      {"rotated", Grouped(images.rotated) +
                      ". decode_image(..., exif=True) turns them upright."});
}

void AddAudioRows(const AudioSurvey& audio, Rows& rows) {
  rows.push_back({"formats", TallyText(audio.formats)});
  rows.push_back({"rates (Hz)", TallyText(audio.rates)});
  rows.push_back({"channels", TallyText(audio.channels)});
  const int64_t timed = audio.milliseconds.count();
  if (timed > 0) {
    rows.push_back({"durations", SpreadText(audio.milliseconds, &SecondsText)});
    rows.push_back({"in all", TotalTimeText(audio.seconds)});
  }
  if (timed < audio.count) {
    rows.push_back({"not timed", Counted(audio.count - timed, "clip") +
                                     " with no length in the header"});
  }
}

}  // namespace

std::string MediaTables(const std::string& field, const MediaSurvey& survey) {
  std::string text;
  const auto heading = [&field](const char* what, int64_t count) {
    return Rows{{what, fmt::format("{} in '{}'", Grouped(count), field)}};
  };
  if (survey.images.count() > 0) {
    Rows rows = heading("images", survey.images.count());
    AddImageRows(survey.images, rows);
    text += "\n" + Table(std::move(rows));
  }
  if (survey.audio.count > 0) {
    Rows rows = heading("clips", survey.audio.count);
    AddAudioRows(survey.audio, rows);
    text += "\n" + Table(std::move(rows));
  }
  if (survey.unreadable.empty()) return text;
  int64_t total = 0;
  for (const auto& [cause, count] : survey.unreadable) total += count;
  Rows rows = heading("unreadable", total);
  for (const auto& [cause, count] : Ranked(survey.unreadable))
    rows.push_back({Grouped(count), cause});
  return text + "\n" + Table(std::move(rows));
}

}  // namespace pipeline::cli
