// Making bytes fit where only text may go.

#ifndef PIPELINE_BASE_TEXT_H_
#define PIPELINE_BASE_TEXT_H_

#include <string>
#include <string_view>

namespace pipeline::internal {

// `bytes`, with U+FFFD for each byte that is not part of a UTF-8 character.
std::string ToUtf8(std::string_view bytes);

// That, in JSON's quotes.
std::string JsonString(std::string_view text);

// `bytes`, with \xNN for each byte that is not UTF-8, or is part of a character
// that could steer a terminal or reorder a line. Doing it twice changes
// nothing.
std::string EscapeControls(std::string_view bytes);
// The same for a message, whose line feeds stay.
std::string EscapeMessage(std::string_view bytes);

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_TEXT_H_
