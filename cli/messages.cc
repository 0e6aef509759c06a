#include "cli/messages.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>
#include <utility>

#include "pipeline/filespec.h"

namespace pipeline::cli {
namespace {

// What the command has for those options whose flag is not just their name.
constexpr auto kOtherFlags =
    std::to_array<std::pair<std::string_view, const char*>>({
        {"default_value", "a --feature and a --default"},
        {"defaults", "--default"},
        {"features", "--feature"},
        {"fields", "--columns"},
        {"remainder", "--drop-remainder"},
        {"skip_errors", "`infeed convert --skip-errors`"},
    });

std::string FlagOf(const MessagePart& part) {
  for (const auto& [option, flag] : kOtherFlags) {
    if (option == part.option) return flag;
  }
  std::string name = part.option;
  std::replace(name.begin(), name.end(), '_', '-');
  if (part.value == "False") return "--no-" + name;
  if (part.value == "True" || part.value.empty()) return "--" + name;
  return fmt::format("--{}={}", name, part.value);
}

bool IsInWord(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

// In characters.
size_t Width(std::string_view text) {
  return std::count_if(text.begin(), text.end(),
                       [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

std::string MessageWithFlags(const Error& error) {
  std::string text;
  for (const MessagePart& part : error.parts()) {
    if (part.kind == MessagePart::Kind::kText) text += part.text;
    if (part.kind == MessagePart::Kind::kOption) text += FlagOf(part);
  }
  return text;
}

std::string ErrorText(const Error& error) {
  return fmt::format("{}: {}", CodeName(error.code()), MessageWithFlags(error));
}

std::string WithoutSecrets(std::string text,
                           const std::vector<std::string>& arguments) {
  for (const std::string& argument : arguments) {
    size_t start = argument.find("://");
    if (start == std::string::npos) continue;
    while (start > 0 && IsInWord(argument[start - 1])) --start;
    const std::string url = argument.substr(start);
    const std::string clean = RedactUrl(url);
    for (size_t at = text.find(url); at != std::string::npos;
         at = text.find(url, at + 1)) {
      text.replace(at, url.size(), clean);
    }
  }
  return text;
}

void PrintError(std::string_view text) {
  std::fprintf(stderr, "infeed: %s\n", Escaped(text).c_str());
}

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
