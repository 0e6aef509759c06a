// The Unicode normal forms that byte-level tokenizers use.

#ifndef PIPELINE_TEXT_TOKENIZER_NORMALIZER_H_
#define PIPELINE_TEXT_TOKENIZER_NORMALIZER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "src/text/tokenizer/unicode.h"

namespace pipeline::internal {

// Each also does all that those before it do.
enum class NormalForm : uint8_t { kNone, kNfc, kNfkc };

// For one thread.
class Normalizer {
 public:
  explicit Normalizer(NormalForm form) : form_(form) {}

  // Returns `text` itself, or a text that lasts until the next call.
  std::string_view Normalize(std::string_view text);
  // Where a range of the latest result came from.
  TextRange Original(TextRange range) const;

 private:
  struct Edit {
    TextRange from;
    TextRange to;
  };

  size_t FindUnstable(std::string_view text, size_t at) const;
  bool IsUnstable(char32_t code) const;
  // The result lasts until the next call.
  std::string_view NormalizeRun(std::string_view run);

  NormalForm form_;
  const CharInfo* table_ = CharTable();
  std::string result_;
  std::vector<Edit> edits_;
  std::vector<int32_t> codes_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_TOKENIZER_NORMALIZER_H_
