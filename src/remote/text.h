// The small syntaxes of HTTP and S3.

#ifndef PIPELINE_REMOTE_TEXT_H_
#define PIPELINE_REMOTE_TEXT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace pipeline::internal {

std::string_view WithoutSpace(std::string_view text);
// Returns what comes before the first `separator`, or else all of `text`, and
// leaves in `text` what comes after.
std::string_view TakeUntil(std::string_view& text, char separator);
// Nothing unless it is all digits.
std::optional<int64_t> ParseDigits(std::string_view text);
// Empty if it is not set.
std::string Variable(const char* name);

// Escapes all but letters, digits, "-._~" and what is in `keep`.
std::string PercentEncode(std::string_view text, std::string_view keep = "");
std::string PercentDecode(std::string_view text);

// Without quotes or a mark of weakness, which listings and headers differ in.
std::string BareETag(std::string_view tag);

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_TEXT_H_
