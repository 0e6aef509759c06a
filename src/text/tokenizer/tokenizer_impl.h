// What is behind a Tokenizer. Immutable, and thread-safe.

#ifndef PIPELINE_TEXT_TOKENIZER_TOKENIZER_IMPL_H_
#define PIPELINE_TEXT_TOKENIZER_TOKENIZER_IMPL_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "pipeline/internal/external_tokenizer.h"
#include "src/text/tokenizer/byte_level.h"
#include "src/text/tokenizer/tokenizer_json.h"

namespace pipeline::internal {

struct TokenizerImpl {
  uint64_t fingerprint = 0;
  size_t vocab_size = 0;
  SpecialIds special;
  // It has one of these.
  std::optional<ByteLevelTokenizer> native;
  ExternalEncode external;
};

// Throws InvalidArgument, with the place, unless the text is UTF-8.
void RequireUtf8(std::string_view subject, std::string_view text);

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_TOKENIZER_TOKENIZER_IMPL_H_
