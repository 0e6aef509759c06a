#include "cli/text.h"

#include <fmt/core.h>

#include <algorithm>

namespace pipeline::cli {
namespace {

// In characters.
size_t Width(std::string_view text) {
  return std::count_if(text.begin(), text.end(),
                       [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

std::string ByteCount(int64_t bytes) {
  if (bytes < 1000) return Counted(bytes, "byte");
  double value = static_cast<double>(bytes) / 1000;
  std::string_view prefixes = "kMGTPE";
  for (; value >= 999.95; value /= 1000) prefixes.remove_prefix(1);
  return fmt::format("{:.1f} {}B", value, prefixes[0]);
}

std::string Table(Rows rows) {
  // One very long cell should not push all the other rows apart.
  constexpr size_t kWidest = 60;
  std::vector<size_t> widths;
  for (std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = Escaped(row[i]);
      widths[i] = std::max(widths[i], std::min(Width(row[i]), kWidest));
    }
  }
  std::string table;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line += row[i];
      line.append(2 + widths[i] - std::min(widths[i], Width(row[i])), ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
    table.append(line).append("\n");
  }
  return table;
}

}  // namespace pipeline::cli
