#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "src/base/text.h"
#include "src/data/tensors.h"

namespace pipeline::internal {
namespace {

// Of the UTF-8 character that `bytes` begins with, or 0 if there is none.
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

std::string EscapeBytes(std::string_view bytes, bool keep_line_feeds) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const size_t size = CharacterSize(bytes);
    const std::string_view part = bytes.substr(0, std::max<size_t>(size, 1));
    bytes.remove_prefix(part.size());
    if ((size > 0 && !IsControlCharacter(part)) ||
        (keep_line_feeds && part == "\n")) {
      text += part;
      continue;
    }
    for (const char byte : part) {
      text += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
    }
  }
  return text;
}

}  // namespace

bool IsUtf8(std::string_view text) {
  static constexpr std::array<uint32_t, 4> kMin = {0, 0x80, 0x800, 0x10000};
  for (size_t i = 0; i < text.size();) {
    const auto lead = static_cast<uint8_t>(text[i++]);
    if (lead < 0x80) continue;
    if (lead < 0xc0 || lead >= 0xf8) return false;
    const size_t more = lead < 0xe0 ? 1 : (lead < 0xf0 ? 2 : 3);
    if (text.size() - i < more) return false;
    uint32_t point = lead & (0x3f >> more);
    for (const char next : text.substr(i, more)) {
      if ((next & 0xc0) != 0x80) return false;
      point = point << 6 | (next & 0x3f);
    }
    const bool surrogate = point >= 0xd800 && point < 0xe000;
    if (point < kMin[more] || point > 0x10ffff || surrogate) return false;
    i += more;
  }
  return true;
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

std::string EscapeControls(std::string_view bytes) {
  return EscapeBytes(bytes, /*keep_line_feeds=*/false);
}

std::string EscapeMessage(std::string_view bytes) {
  return EscapeBytes(bytes, /*keep_line_feeds=*/true);
}

std::string JsonString(std::string_view text) {
  std::string json = "\"";
  for (const char c : ToUtf8(text)) {
    const bool plain = c != '"' && c != '\\' && (c & 0xe0) != 0;
    json += plain ? std::string(1, c) : fmt::format("\\u{:04x}", int{c});
  }
  return json + '"';
}

}  // namespace pipeline::internal
