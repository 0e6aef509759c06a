// Cuts a text into the words of a well-known pattern, 64 bytes at a time.

#ifndef PIPELINE_TEXT_TOKENIZER_WORD_ENDS_H_
#define PIPELINE_TEXT_TOKENIZER_WORD_ENDS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/ascii_masks.h"
#include "src/text/tokenizer/word_pattern.h"

namespace pipeline::internal {

// How many bytes after a text must be readable. Their values do not matter.
inline constexpr size_t kTextPadding = 2 * kMaskBytes;

// For one thread.
class WordEndFinder {
 public:
  // Returns bits, 64 to a number, of which bit i says that a word ends just
  // before byte i. They last until the next call. The text is valid UTF-8, not
  // empty, and padded.
  std::span<const uint64_t> Find(const WordPattern& pattern,
                                 std::string_view text);

 private:
  template <WordPattern::Family kFamily>
  void ApplyRules(const WordPattern& pattern, std::string_view text);
  void RescanHardPlaces(const WordPattern& pattern, std::string_view text);

  std::vector<uint64_t> ends_;
  std::vector<uint64_t> hard_;     // Near these, `ends_` may be wrong.
  std::vector<uint64_t> certain_;  // Those of `ends_` that are right anyway.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_TOKENIZER_WORD_ENDS_H_
