#include <fmt/core.h>

#include <array>

#include "src/core/tensors.h"
#include "src/core/text.h"

namespace pipeline::internal {

bool IsUtf8(std::string_view text) {
  static constexpr std::array<uint32_t, 4> kLeast = {0, 0x80, 0x800, 0x10000};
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
    if (point < kLeast[more] || point > 0x10ffff || surrogate) return false;
    i += more;
  }
  return true;
}

std::string ToUtf8(std::string_view bytes) {
  if (IsUtf8(bytes)) return std::string(bytes);
  constexpr size_t kLongest = 4;
  std::string text;
  while (!bytes.empty()) {
    size_t size = 1;
    while (size <= kLongest && !IsUtf8(bytes.substr(0, size))) ++size;
    text += size <= kLongest ? bytes.substr(0, size) : "\xef\xbf\xbd";
    bytes.remove_prefix(size <= kLongest ? size : 1);
  }
  return text;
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
