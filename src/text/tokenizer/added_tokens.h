// Finds the tokens, such as <|endoftext|>, that are taken out of a text whole
// before the rest is cut into words.

#ifndef PIPELINE_TEXT_TOKENIZER_ADDED_TOKENS_H_
#define PIPELINE_TEXT_TOKENIZER_ADDED_TOKENS_H_

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/text/tokenizer/unicode.h"

namespace pipeline::internal {

struct AddedToken {
  std::string content;  // Not empty.
  uint32_t id = 0;
  bool special = false;
  bool normalized = false;   // It is looked for in the normalised text.
  bool single_word = false;  // It does not count inside a word.
  // It takes the white space before or after it.
  bool lstrip = false;
  bool rstrip = false;
};

// Immutable.
class AddedTokenFinder {
 public:
  struct Match {
    TextRange range;
    uint32_t id;
  };

  explicit AddedTokenFinder(std::vector<AddedToken> tokens);

  // The leftmost and then longest token from `at` on, which it advances.
  std::optional<Match> Next(std::string_view text, size_t& at,
                            bool skips_special) const;

 private:
  size_t NextCandidate(std::string_view text, size_t at) const;
  const AddedToken* LongestPrefixOf(std::string_view text) const;

  std::vector<AddedToken> tokens_;  // Sorted by content.
  std::string first_bytes_;         // With which any token begins.
  std::bitset<1 << 16> first_pairs_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_TOKENIZER_ADDED_TOKENS_H_
