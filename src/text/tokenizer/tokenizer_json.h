// Reads a tokenizer.json, in the versions that `tokenizers` 0.x and 1.x write.
//
// Whatever could change a text's ids is either followed or refused. Damage
// throws InvalidArgument. Something sound that this library does not do throws
// Unimplemented, with a clause that names it.

#ifndef PIPELINE_TEXT_TOKENIZER_TOKENIZER_JSON_H_
#define PIPELINE_TEXT_TOKENIZER_TOKENIZER_JSON_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "src/text/tokenizer/byte_level.h"
#include "src/text/tokenizer/json_part.h"

namespace pipeline::internal {

// The ids that the post-processor puts around a text's.
struct SpecialIds {
  std::vector<uint32_t> before;
  std::vector<uint32_t> after;
};

// These take the whole file. The first checks what holds for every model.
SpecialIds ReadSpecialIds(const JsonPart& file);
ByteLevelSpec ReadByteLevel(const JsonPart& file);

// The bytes that a token of the vocabulary stands for, each of which it spells
// as a printable character. Empty if it is not spelled so.
std::string BytesOfToken(std::string_view token);

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_TOKENIZER_TOKENIZER_JSON_H_
