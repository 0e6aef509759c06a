#include "src/text/tokenizer/whole_chars.h"

#include <algorithm>
#include <unordered_map>

#include "src/base/text.h"
#include "src/text/tokenizer/unicode.h"

namespace pipeline::internal {
namespace {

// A merge of a character's part with something outside that character.
struct Rival {
  uint32_t rank;
  uint32_t bit;  // Of the nearest byte outside.
};
// By the part's id, in the order of their ranks.
using Rivals = std::unordered_map<uint32_t, std::vector<Rival>>;

uint32_t RivalBits(const Rivals& rivals, uint32_t id, uint32_t max_rank) {
  const auto found = rivals.find(id);
  if (found == rivals.end()) return 0;
  uint32_t bits = 0;
  for (const Rival& rival : found->second) {
    if (rival.rank > max_rank) break;
    bits |= rival.bit;
  }
  return bits;
}

bool MayBePartOfChar(std::string_view token) {
  return token.size() <= 3 && (token[0] & 0x80) != 0;
}

}  // namespace

WholeChars::WholeChars(std::span<const std::string_view> tokens,
                       std::span<const uint32_t, 256> byte_ids,
                       std::span<const Merge> merges, const MergeTable& ranks) {
  Rivals before;
  Rivals after;
  for (uint32_t rank = 0; rank < merges.size(); ++rank) {
    const Merge& merge = merges[rank];
    if (std::max(merge.left, merge.right) >= tokens.size()) continue;
    const std::string_view left = tokens[merge.left];
    const std::string_view right = tokens[merge.right];
    if (left.empty() || right.empty() || IsContinuationByte(right[0])) continue;
    if (MayBePartOfChar(right))
      before[merge.right].push_back({rank, BitOf(left.back())});
    if (MayBePartOfChar(left))
      after[merge.left].push_back({rank, BitOf(right.front())});
  }

  // Merges the parts, and notes what could take those at the two ends first.
  const auto assemble = [&](std::vector<uint32_t> parts) {
    Entry entry;
    uint32_t highest = 0;
    const auto note_rivals = [&] {
      entry.rivals_before |= RivalBits(before, parts.front(), highest);
      entry.rivals_after |= RivalBits(after, parts.back(), highest);
    };
    while (parts.size() > 1) {
      const uint32_t first = ranks.Rank(parts[0], parts[1]);
      const uint32_t last = ranks.Rank(parts[parts.size() - 2], parts.back());
      const uint32_t rank = std::min(first, last);
      if (rank == kNoMerge) return Entry();
      highest = std::max(highest, rank);
      note_rivals();
      const auto at = parts.begin() + (rank == first ? 0 : 1);
      *parts.erase(at) = merges[rank].merged;
    }
    note_rivals();
    entry.id = parts[0];
    return entry;
  };
  for (const std::string_view token : tokens) {
    if (token.size() < 2 || !MayBePartOfChar(token) || !IsUtf8(token)) continue;
    const DecodedChar decoded = DecodeChar(token.data());
    std::vector<uint32_t> parts;
    for (const char byte : token)
      parts.push_back(byte_ids[static_cast<uint8_t>(byte)]);
    if (decoded.size != token.size() || std::ranges::count(parts, kNoToken) > 0)
      continue;
    if (decoded.code >= by_code_.size()) by_code_.resize(decoded.code + 1);
    by_code_[decoded.code] = assemble(std::move(parts));
  }
}

}  // namespace pipeline::internal
