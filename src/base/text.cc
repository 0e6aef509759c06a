#include "src/base/text.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <algorithm>

namespace pipeline {
namespace internal {
namespace {

// The size of the UTF-8 character that `bytes` begins with, or 0 if it begins
// with none.
size_t CharacterSize(std::string_view bytes) {
  constexpr size_t kLongest = 4;
  for (size_t size = 1; size <= kLongest; ++size) {
    if (IsUtf8(bytes.substr(0, size))) return size;
  }
  return 0;
}

// Control codes, line separators and the marks that change text's direction.
bool IsControlCharacter(std::string_view character) {
  char32_t code = static_cast<uint8_t>(character[0]);
  if (character.size() > 1) code &= 0x7fU >> character.size();
  for (const char next : character.substr(1)) code = code << 6 | (next & 0x3f);
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c ||
         code == 0x200e || code == 0x200f ||
         (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

bool IsUtf8(std::string_view text) {
  // For a few ASCII letters, a loop is quicker than setting up SIMD.
  constexpr size_t kShort = 16;
  const auto is_ascii = [](char c) { return (c & 0x80) == 0; };
  return (text.size() <= kShort && std::ranges::all_of(text, is_ascii)) ||
         simdjson::validate_utf8(text);
}

std::string ToUtf8(std::string_view bytes) {
  if (IsUtf8(bytes)) return std::string(bytes);
  std::string text;
  while (!bytes.empty()) {
    const size_t size = CharacterSize(bytes);
    text += size > 0 ? bytes.substr(0, size) : "\xef\xbf\xbd";
    bytes.remove_prefix(std::max<size_t>(size, 1));
  }
  return text;
}

void AppendJsonString(std::string_view text, bool short_escapes,
                      std::string& out) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  out += '"';
  for (const char c : text) {
    const bool is_syntax = c == '"' || c == '\\';
    if (static_cast<uint8_t>(c) < ' ' || (is_syntax && !short_escapes)) {
      out += {'\\', 'u', '0', '0', kDigits[c >> 4], kDigits[c & 15]};
    } else {
      if (is_syntax) out += '\\';
      out += c;
    }
  }
  out += '"';
}

std::string JsonString(std::string_view bytes) {
  std::string json;
  AppendJsonString(ToUtf8(bytes), /*short_escapes=*/false, json);
  return json;
}

}  // namespace internal

std::string Escaped(std::string_view bytes, KeepControls keep) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const size_t size = internal::CharacterSize(bytes);
    const std::string_view part = bytes.substr(0, std::max<size_t>(size, 1));
    bytes.remove_prefix(part.size());
    const bool kept = keep == KeepControls::kAll ||
                      (keep == KeepControls::kLineFeeds && part == "\n");
    if (size > 0 && (kept || !internal::IsControlCharacter(part))) {
      text += part;
      continue;
    }
    for (const char byte : part) {
      text += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
    }
  }
  return text;
}

std::string Grouped(int64_t number) {
  std::string digits = std::to_string(number);
  const size_t sign = number < 0 ? 1 : 0;
  for (size_t end = digits.size(); end > sign + 3; end -= 3) {
    digits.insert(end - 3, 1, ',');
  }
  return digits;
}

std::string Counted(int64_t number, std::string_view noun) {
  const char* plural = noun.ends_with('h') || noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", Grouped(number), noun,
                     number == 1 ? "" : plural);
}

}  // namespace pipeline
