#include "cli/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

namespace pipeline::cli {
namespace {

struct Character {
  char32_t code = 0;
  size_t bytes = 0;
};

bool IsContinuation(char byte) { return (byte & 0xc0) == 0x80; }

// Nothing, if `text` does not begin with a UTF-8 character.
std::optional<Character> FirstCharacter(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t bytes = std::countl_one(lead);
  if (bytes == 0) return Character{lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return std::nullopt;
  char32_t code = lead & (0x7f >> bytes);
  for (const char byte : text.substr(1, bytes - 1)) {
    if (!IsContinuation(byte)) return std::nullopt;
    code = code << 6 | (byte & 0x3f);
  }
  constexpr std::array<char32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < kSmallest[bytes] || surrogate || code > 0x10ffff) {
    return std::nullopt;
  }
  return Character{code, bytes};
}

// Control codes, line separators and the marks that change text's direction.
bool IsControl(char32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c ||
         code == 0x200e || code == 0x200f ||
         (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string Escape(std::string_view text, bool keep_controls) {
  std::string escaped;
  while (!text.empty()) {
    const std::optional<Character> next = FirstCharacter(text);
    const std::string_view bytes = text.substr(0, next ? next->bytes : 1);
    if (next && (keep_controls || !IsControl(next->code))) {
      escaped += bytes;
    } else {
      for (const char byte : bytes) {
        escaped += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
      }
    }
    text.remove_prefix(bytes.size());
  }
  return escaped;
}

size_t Width(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), IsContinuation);
}

}  // namespace

std::string Printable(std::string_view text) { return Escape(text, false); }
std::string ValidUtf8(std::string_view text) { return Escape(text, true); }

std::string PrintableLines(std::string_view text) {
  std::string lines;
  for (size_t end = text.find('\n'); end != text.npos; end = text.find('\n')) {
    lines += Printable(text.substr(0, end)) + '\n';
    text.remove_prefix(end + 1);
  }
  return lines + Printable(text);
}

std::string Grouped(int64_t number) {
  std::string digits = std::to_string(number);
  for (size_t end = digits.size(); end > 3; end -= 3) {
    digits.insert(end - 3, 1, ',');
  }
  return digits;
}

std::string Counted(int64_t number, std::string_view noun) {
  const char* plural = noun.ends_with('h') || noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", Grouped(number), noun,
                     number == 1 ? "" : plural);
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
      row[i] = Printable(row[i]);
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
