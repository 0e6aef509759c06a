// Taking apart small texts, such as names, headers and the files of /proc.

#ifndef PIPELINE_BASE_PARSE_H_
#define PIPELINE_BASE_PARSE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pipeline::internal {

std::string_view TrimSpace(std::string_view text);
// Returns what comes before the first `separator`, or else all of `text`, and
// leaves in `text` what comes after.
std::string_view TakeUntil(std::string_view& text, char separator);
// The parts between any of `separators`, without empty ones.
std::vector<std::string_view> SplitAny(std::string_view text,
                                       std::string_view separators);
// The whole number that `text` begins with.
std::optional<int64_t> ParseLeadingInt(std::string_view text);
// Nothing unless `text` is all digits.
std::optional<int64_t> ParseDigits(std::string_view text);

// Escapes all but letters, digits, "-._~" and what is in `keep`.
std::string PercentEncode(std::string_view text, std::string_view keep = "");
std::string PercentDecode(std::string_view text);

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_PARSE_H_
