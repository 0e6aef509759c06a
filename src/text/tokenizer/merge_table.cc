#include "src/text/tokenizer/merge_table.h"

#include <functional>

namespace pipeline::internal {

MergeTable::MergeTable(std::span<const Merge> merges) {
  std::vector<uint64_t> entries;
  entries.reserve(merges.size());
  for (const Merge& merge : merges) {
    entries.push_back(PairOf(merge.left, merge.right) << kRankBits |
                      entries.size());
  }
  std::ranges::sort(entries, std::greater());
  const auto same_pair = [](uint64_t a, uint64_t b) {
    return a >> kRankBits == b >> kRankBits;
  };
  entries.erase(std::unique(entries.begin(), entries.end(), same_pair),
                entries.end());
  for (size_t room = entries.size() + 4;; room *= 2) {
    bucket_count_ = room / 4;
    slot_count_ = room + room / 8;
    if (TryToPlace(entries)) return;
  }
}

bool MergeTable::TryToPlace(std::span<const uint64_t> entries) {
  constexpr uint64_t kEmpty = ~uint64_t{0};
  const auto hash = [](uint64_t entry) {
    return (entry >> kRankBits) * kGoldenRatio;
  };
  pilots_.assign(bucket_count_, 0);
  slots_.assign(slot_count_, kEmpty);
  std::vector<std::vector<uint64_t>> buckets(bucket_count_);
  for (const uint64_t entry : entries)
    buckets[BucketOf(hash(entry))].push_back(entry);
  // The fullest go first, while most slots are free.
  std::ranges::stable_sort(buckets, std::greater(),
                           [](const auto& bucket) { return bucket.size(); });
  for (const std::vector<uint64_t>& bucket : buckets) {
    if (bucket.empty()) break;
    uint16_t& pilot = pilots_[BucketOf(hash(bucket[0]))];
    const auto slot = [&](size_t i) -> uint64_t& {
      return slots_[SlotOf(hash(bucket[i]), pilot)];
    };
    for (size_t placed = 0; placed < bucket.size();) {
      if (slot(placed) == kEmpty) {
        slot(placed) = bucket[placed];
        ++placed;
        continue;
      }
      while (placed > 0) slot(--placed) = kEmpty;
      if (++pilot == 0) return false;
    }
  }
  return true;
}

}  // namespace pipeline::internal
