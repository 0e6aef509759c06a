// UTF-8, byte-order marks and JSON strings.

#ifndef PIPELINE_BASE_TEXT_H_
#define PIPELINE_BASE_TEXT_H_

#include <string>
#include <string_view>

#include "pipeline/printable.h"

namespace pipeline::internal {

bool IsUtf8(std::string_view text);
// `bytes`, with U+FFFD for each byte that is not part of a UTF-8 character.
std::string ToUtf8(std::string_view bytes);

// `text`, less the UTF-8 byte-order mark at its start, if it has one.
inline std::string_view WithoutByteOrderMark(std::string_view text) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

// Reports are written with nlohmann::json. These two are for JSON whose exact
// bytes are stored or delivered, and which is written without building a tree.

// Appends `text` in quotes. Without `short_escapes`, quotes and backslashes are
// escaped by number, as control characters always are.
void AppendJsonString(std::string_view text, bool short_escapes,
                      std::string& out);
// ToUtf8(bytes) in quotes, as saved states spell it.
std::string JsonString(std::string_view bytes);

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_TEXT_H_
