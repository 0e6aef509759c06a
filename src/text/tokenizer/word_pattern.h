// The well-known patterns that cut text into words, as code that goes from one
// character to the next. word_ends.h does the same faster, and comes here for
// the rare cases.

#ifndef PIPELINE_TEXT_TOKENIZER_WORD_PATTERN_H_
#define PIPELINE_TEXT_TOKENIZER_WORD_PATTERN_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "src/text/tokenizer/unicode.h"

namespace pipeline::internal {

struct WordPattern {
  // kCl100k is also the pattern of Llama 3 and Qwen.
  enum class Family : uint8_t { kGpt2, kCl100k, kO200k, kDeepSeek };

  Family family = Family::kGpt2;
  // How many digits a word may have: 1, 3, or 0 for any number. In kGpt2, 1
  // means that Digits has cut them out beforehand.
  int max_digits = 0;
  // Whether words such as 's and 'll are treated specially.
  bool contractions = true;
  // Whether a word of letters may hold combining marks.
  bool marks_are_letters = false;
};

// Each known pattern matches all of any text, in words that are not empty.
// kDeepSeek is the exception. It stands for three patterns, of which these are
// the first two.
std::optional<WordPattern> RecognizePattern(std::string_view regex);
inline constexpr std::string_view kDeepSeekDigitsRegex = R"(\p{N}{1,3})";
inline constexpr std::string_view kDeepSeekCjkRegex =
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+";
inline constexpr std::string_view kGpt2Regex =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+)"
    R"(|\s+(?!\S)|\s+)";

constexpr bool IsDeepSeekCjk(char32_t code) {
  return (code >= 0x4e00 && code <= 0x9fa5) ||
         (code >= 0x3040 && code <= 0x30ff);
}

// The size of the contraction that `text` begins with, or 0.
size_t ContractionSize(std::string_view text, bool any_case);

// Where the word that begins at `begin` ends.
size_t MatchWord(const WordPattern& pattern, std::string_view text,
                 size_t begin);

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_TOKENIZER_WORD_PATTERN_H_
