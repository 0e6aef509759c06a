// Split patterns that have no code of their own. They run on Oniguruma, as they
// do in the `tokenizers` library.

#ifndef PIPELINE_TEXT_TOKENIZER_REGEX_H_
#define PIPELINE_TEXT_TOKENIZER_REGEX_H_

#include <memory>
#include <string_view>
#include <vector>

#include "src/text/tokenizer/unicode.h"

struct re_pattern_buffer;

namespace pipeline::internal {

// Thread-safe.
class SplitRegex {
 public:
  // Throws InvalidArgument if it is not a pattern.
  explicit SplitRegex(std::string_view pattern);

  // Appends the matches, from left to right.
  void FindAll(std::string_view text, std::vector<TextRange>& matches) const;

 private:
  std::shared_ptr<re_pattern_buffer> compiled_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_TOKENIZER_REGEX_H_
