#include "src/remote/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <utility>

namespace pipeline::internal {
namespace {

// Of an entity's name, if it stands for one ASCII character.
std::optional<char> EntityValue(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, char>, 5> kNamed = {
      {{"amp", '&'}, {"lt", '<'}, {"gt", '>'}, {"quot", '"'}, {"apos", '\''}}};
  for (const auto& [known, value] : kNamed) {
    if (name == known) return value;
  }
  if (!name.starts_with('#')) return std::nullopt;
  const bool hex = name.starts_with("#x");
  name.remove_prefix(hex ? 2 : 1);
  int8_t value = 0;
  const auto result =
      std::from_chars(name.begin(), name.end(), value, hex ? 16 : 10);
  if (result.ec != std::errc() || result.ptr != name.end()) return std::nullopt;
  return static_cast<char>(value);
}

}  // namespace

std::string_view WithoutSpace(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::optional<int64_t> ParseDigits(std::string_view text) {
  int64_t value = 0;
  const auto result = std::from_chars(text.begin(), text.end(), value);
  if (result.ec != std::errc() || result.ptr != text.end() || value < 0) {
    return std::nullopt;
  }
  return value;
}

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string PercentEncode(std::string_view text, std::string_view keep) {
  std::string encoded;
  for (const char c : text) {
    if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
        (c >= '0' && c <= '9') || c == '-' || c == '.' || c == '_' ||
        c == '~' || keep.find(c) != std::string_view::npos) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

std::string PercentDecode(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view digits = text.substr(i + 1, 2);
    uint8_t byte = 0;
    if (text[i] == '%' && digits.size() == 2 &&
        std::from_chars(digits.begin(), digits.end(), byte, 16).ptr ==
            digits.end()) {
      decoded += static_cast<char>(byte);
      i += 2;
    } else {
      decoded += text[i];
    }
  }
  return decoded;
}

std::optional<std::string_view> NextElement(std::string_view& xml,
                                            std::string_view tag) {
  const size_t open = xml.find(fmt::format("<{}>", tag));
  const size_t close = xml.find(fmt::format("</{}>", tag), open);
  if (close == std::string_view::npos) return std::nullopt;
  const std::string_view content =
      xml.substr(0, close).substr(open + tag.size() + 2);
  xml.remove_prefix(close + tag.size() + 3);
  return content;
}

std::string ElementText(std::string_view xml, std::string_view tag) {
  // Else each stray ampersand would search all the rest.
  constexpr size_t kLongestEntity = 16;
  const std::string_view raw = NextElement(xml, tag).value_or("");
  std::string text;
  for (size_t i = 0; i < raw.size(); ++i) {
    const size_t end = raw[i] == '&'
                           ? raw.substr(0, i + kLongestEntity).find(';', i)
                           : raw.size();
    const std::optional<char> value =
        end < raw.size() ? EntityValue(raw.substr(i + 1, end - i - 1))
                         : std::nullopt;
    text += value.value_or(raw[i]);
    if (value) i = end;
  }
  return text;
}

std::string BareETag(std::string_view tag) {
  std::string bare(tag.substr(tag.starts_with("W/") ? 2 : 0));
  std::erase(bare, '"');
  return bare;
}

}  // namespace pipeline::internal
