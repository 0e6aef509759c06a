// Lets BPE start from whole characters in place of their bytes, which saves
// most of the merges in scripts such as Chinese and Cyrillic.
//
// That gives the same ids if the character's own merges are sure to come first:
// no merge with a neighbour may rank as low while they are under way. Whether
// one might is known from the bytes on either side.

#ifndef PIPELINE_TEXT_TOKENIZER_WHOLE_CHARS_H_
#define PIPELINE_TEXT_TOKENIZER_WHOLE_CHARS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "src/text/tokenizer/merge_table.h"

namespace pipeline::internal {

// Immutable. It knows only characters of two and three bytes.
class WholeChars {
 public:
  static constexpr uint32_t kNoToken = UINT32_MAX;

  WholeChars() = default;
  // `tokens` has each id's bytes, and `byte_ids` each byte's id, if it has one.
  WholeChars(std::span<const std::string_view> tokens,
             std::span<const uint32_t, 256> byte_ids,
             std::span<const Merge> merges, const MergeTable& ranks);

  // The character's token, or kNoToken. Where it has no neighbour, any byte
  // will do.
  uint32_t Find(char32_t code, char before, char after) const {
    if (code >= by_code_.size()) return kNoToken;
    const Entry& entry = by_code_[code];
    const bool is_safe = ((entry.rivals_before & BitOf(before)) |
                          (entry.rivals_after & BitOf(after))) == 0;
    return is_safe ? entry.id : kNoToken;
  }

 private:
  struct Entry {
    uint32_t id = kNoToken;
    // The bytes beside which it must be merged in the ordinary way.
    uint32_t rivals_before = 0;
    uint32_t rivals_after = 0;
  };

  // Bytes that share a bit only make it more cautious.
  static uint32_t BitOf(char byte) { return 1U << (byte & 31); }

  std::vector<Entry> by_code_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_TOKENIZER_WHOLE_CHARS_H_
