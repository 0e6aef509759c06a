// Byte-pair encoding of one word. Starting from its bytes, the neighbouring
// pair of the lowest rank is merged, leftmost first, until none has a rank.

#ifndef PIPELINE_TEXT_TOKENIZER_BPE_H_
#define PIPELINE_TEXT_TOKENIZER_BPE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "src/text/tokenizer/merge_table.h"
#include "src/text/tokenizer/whole_chars.h"

namespace pipeline::internal {

// Finds a token's id by its text. It can be asked with a string_view.
struct TokenHash : std::hash<std::string_view> {
  using is_transparent = void;
};
using TokenIds =
    std::unordered_map<std::string, uint32_t, TokenHash, std::equal_to<>>;

struct BpeSpec {
  TokenIds vocabulary;  // By the bytes that each stands for. Ids are unique.
  std::vector<Merge> merges;
  // A word that is a token is taken whole, even if merging would not give it.
  bool ignore_merges = false;
};

// Immutable.
class Bpe {
 public:
  explicit Bpe(BpeSpec spec);

  struct Job {
    std::string_view word;  // Valid UTF-8.
    uint32_t* ids;          // It has room for one for each byte.
    size_t count = 0;       // The result: how many were written.
  };

  // Several words at once are faster than each alone. A word's time is in
  // proportion to its size.
  void Encode(std::span<Job> jobs) const;

  const TokenIds& vocabulary() const { return vocabulary_; }
  size_t TokenSize(uint32_t id) const { return sizes_[id]; }
  // A byte that has no token is left out, as the `tokenizers` library does.
  bool HasToken(char byte) const {
    return byte_ids_[static_cast<uint8_t>(byte)] != kNoToken;
  }

 private:
  static constexpr uint32_t kNoToken = WholeChars::kNoToken;
  static constexpr size_t kShortWord = 64;

  class ShortWord;

  TokenIds FindUnreached(std::span<const std::string_view> tokens) const;
  // Starts on the job in `merging`, if its word is an ordinary short one.
  // Otherwise it does all of the job, and returns false.
  bool StartJob(Job& job, ShortWord& merging) const;
  // These take only bytes that have tokens.
  size_t EncodeAnySize(std::string_view word, uint32_t* ids) const;
  size_t EncodeShort(std::string_view word, uint32_t* ids) const;
  size_t EncodeWithHeap(std::string_view word, uint32_t* ids) const;
  uint32_t FirstRank(std::string_view word, size_t at) const {
    return byte_ranks_[static_cast<uint8_t>(word[at]) << 8 |
                       static_cast<uint8_t>(word[at + 1])];
  }

  TokenIds vocabulary_;
  // With ignore_merges: the few tokens that merging their bytes does not give.
  TokenIds unreached_;
  MergeTable ranks_;
  std::vector<uint32_t> merged_;  // By rank.
  std::vector<uint32_t> sizes_;   // By id.
  std::array<uint32_t, 256> byte_ids_{};
  std::vector<uint32_t> byte_ranks_;  // By pair of bytes.
  WholeChars whole_chars_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_TOKENIZER_BPE_H_
