#include "src/base/frame_id.h"

#include <fmt/core.h>

#include <charconv>
#include <cstdint>

#include "src/base/parse.h"
#include "src/base/text.h"

namespace pipeline::internal {
namespace {

// A file's name can be any bytes, and must come back exactly to be opened.
std::string Escape(std::string_view file) {
  const bool is_text = IsUtf8(file);
  std::string escaped;
  for (const char c : file) {
    const auto byte = static_cast<uint8_t>(c);
    if (c == '%' || c == ':' || (byte >= 0x80 && !is_text)) {
      escaped += fmt::format("%{:02X}", byte);
    } else {
      escaped += c;
    }
  }
  return escaped;
}

}  // namespace

std::string FrameId(const Location& location) {
  return fmt::format("{}:{}:{}", Escape(location.file), location.line,
                     ToUtf8(location.function));
}

std::optional<Location> ParseFrameId(std::string_view id) {
  const size_t first = id.find(':');
  const size_t second = id.find(':', first + 1);
  if (second == std::string_view::npos) return std::nullopt;
  Location location = {PercentDecode(id.substr(0, first)), 0,
                       std::string(id.substr(second + 1))};
  std::from_chars(id.data() + first + 1, id.data() + second, location.line);
  if (FrameId(location) != id) return std::nullopt;
  return location;
}

}  // namespace pipeline::internal
