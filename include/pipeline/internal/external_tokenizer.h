// What a language binding needs of tokenizers, above all a way to bring those
// that are not built in. This is not part of the public API.

#ifndef PIPELINE_INTERNAL_EXTERNAL_TOKENIZER_H_
#define PIPELINE_INTERNAL_EXTERNAL_TOKENIZER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/tokenizer.h"

namespace pipeline::internal {

struct TokenizerFile {
  std::string name;
  std::string json;
};

// Reads what Tokenizer(path) would.
TokenizerFile ReadTokenizerFile(const std::string& path);

// Gives each text's ids, with no special tokens added. Any thread may call it.
using ExternalEncode = std::function<std::vector<std::vector<uint32_t>>(
    std::span<const std::string_view> texts, bool split_special_tokens)>;

// Of `json`, it follows only the post-processor. It has no TokenToId().
Tokenizer ExternalTokenizer(std::string_view json, std::string_view name,
                            size_t vocab_size, ExternalEncode encode);

// The rest is only for tokenizers that are built in.

// An id, and the range of characters that it stands for, wholly or in part.
struct LocatedToken {
  int64_t id;
  int64_t begin;
  int64_t end;
};

// No special tokens are added.
std::vector<LocatedToken> EncodeWithOffsets(const Tokenizer& tokenizer,
                                            std::string_view text);

struct ListedToken {
  std::string content;
  int64_t id;
  bool special;
};

std::vector<ListedToken> AddedTokensOf(const Tokenizer& tokenizer);

}  // namespace pipeline::internal

#endif  // PIPELINE_INTERNAL_EXTERNAL_TOKENIZER_H_
