// The rank of each pair of tokens that BPE merges. It is a perfect hash table,
// so a lookup has no branch and the table fits a core's cache.

#ifndef PIPELINE_TEXT_TOKENIZER_MERGE_TABLE_H_
#define PIPELINE_TEXT_TOKENIZER_MERGE_TABLE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "src/base/random.h"

namespace pipeline::internal {

inline constexpr int kTokenIdBits = 21;
inline constexpr int kRankBits = 22;
// The rank of a pair that is not merged. All others are lower.
inline constexpr uint32_t kNoMerge = (1U << kRankBits) - 1;

struct Merge {
  uint32_t left;
  uint32_t right;
  uint32_t merged;
};

// Immutable.
class MergeTable {
 public:
  // A merge's rank is its index. Of two for one pair, the later counts.
  explicit MergeTable(std::span<const Merge> merges);

  // A lookup in two steps, between which the CPU can fetch the slot.
  struct Lookup {
    const uint64_t* slot;
    uint64_t pair;

    uint32_t Rank() const {
      return std::min<uint64_t>(*slot ^ pair << kRankBits, kNoMerge);
    }
  };

  Lookup Find(uint32_t left, uint32_t right) const {
    const uint64_t pair = PairOf(left, right);
    const uint64_t hash = pair * kGoldenRatio;
    const uint64_t* slot = &slots_[SlotOf(hash, pilots_[BucketOf(hash)])];
    __builtin_prefetch(slot);
    return {slot, pair};
  }
  uint32_t Rank(uint32_t left, uint32_t right) const {
    return Find(left, right).Rank();
  }

 private:
  static uint64_t PairOf(uint64_t left, uint64_t right) {
    return left << kTokenIdBits | right;
  }
  size_t BucketOf(uint64_t hash) const {
    return (hash >> 32) * bucket_count_ >> 32;
  }
  size_t SlotOf(uint64_t hash, uint64_t pilot) const {
    return ((hash ^ pilot * 0xbf58476d1ce4e5b9) * 0x94d049bb133111eb >> 32) *
               slot_count_ >>
           32;
  }
  bool TryToPlace(std::span<const uint64_t> entries);

  uint64_t bucket_count_ = 0;
  uint64_t slot_count_ = 0;
  // For each bucket, a number that sends its pairs to slots of their own.
  std::vector<uint16_t> pilots_;
  std::vector<uint64_t> slots_;  // A pair, and then its rank.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_TOKENIZER_MERGE_TABLE_H_
