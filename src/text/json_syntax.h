// The parts of JSON's syntax that simdjson's On-Demand parser leaves unchecked
// in values that are not read, or reports without a place.

#ifndef PIPELINE_TEXT_JSON_SYNTAX_H_
#define PIPELINE_TEXT_JSON_SYNTAX_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace pipeline::internal {

// Also NaN and Infinity, which Python writes.
bool IsJsonNumber(std::string_view text);
// Where a string, with its quotes, has an escape that JSON lacks; or npos. Sets
// `surrogates` if it passes an escape of one.
size_t FindBadEscape(std::string_view token, bool& surrogates);
// Writes \ufffd over each escape of a surrogate that is not one of a pair, such
// as half an emoji. Returns whether there was one.
bool ReplaceLoneSurrogates(std::span<char> json);
size_t FindControlInString(std::string_view text);

// A short cut for lists of token ids: whole numbers below 10^7, each followed
// by a comma and at most one space, or by `]`. `text` begins after the `[`, and
// has eight more bytes that may be read. Replaces `numbers`; false for other
// lists.
bool ReadSmallNumbers(std::string_view text, std::vector<int64_t>& numbers);

inline std::string_view WithoutTrailingSpace(const char* begin,
                                             const char* end) {
  while (end > begin && (end[-1] == ' ' || end[-1] == '\t' || end[-1] == '\n' ||
                         end[-1] == '\r')) {
    --end;
  }
  return {begin, static_cast<size_t>(end - begin)};
}

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_JSON_SYNTAX_H_
