#include "src/text/tokenizer/word_cache.h"

#include <sys/mman.h>

#include <new>

namespace pipeline::internal {

constinit const std::array<WordCache::KeyMask, WordCache::kMaxShortWord + 2>
    WordCache::kKeyMasks = [] {
      std::array<KeyMask, kMaxShortWord + 2> masks{};
      for (uint64_t size = 1; size <= kMaxShortWord; ++size) {
        const __uint128_t bytes = (__uint128_t{1} << 8 * size) - 1;
        masks[size] = {static_cast<uint64_t>(bytes),
                       static_cast<uint64_t>(bytes >> 64), size << 56};
      }
      masks.back().size = 2;  // No long word is so short.
      return masks;
    }();

size_t WordCache::MappedBytes() {
  return sizeof(Entry) * ((1 << kEntryBits) + kMaxProbes) +
         kAllowances * kAllowanceNumbers * sizeof(uint32_t);
}

WordCache::WordCache() {
  void* memory = mmap(nullptr, MappedBytes(), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  // Lookups land anywhere, so with small pages most would miss the TLB.
  madvise(memory, MappedBytes(), MADV_HUGEPAGE);
  entries_ = static_cast<Entry*>(memory);
  arena_ =
      reinterpret_cast<uint32_t*>(entries_ + (1 << kEntryBits) + kMaxProbes);
}

WordCache::~WordCache() { munmap(entries_, MappedBytes()); }

WordCache::Key WordCache::KeyOf(std::string_view word) {
  if (word.size() <= kMaxShortWord) return ShortKey(word.data(), word.size());
  return {std::hash<std::string_view>()(word), word.size()};
}

int WordCache::Find(Key key, std::string_view word, uint32_t* ids) const {
  for (const Entry& entry : std::span(Home(key), kMaxProbes)) {
    const uint64_t tail = TailOf(entry).load(std::memory_order_acquire);
    if (tail == 0) break;
    if ((tail ^ key.tail) << 4 != 0 || entry.head != key.head) continue;
    if (tail >> 60 != kInArena) {
      std::copy_n(entry.ids.data(), tail >> 60, ids);
      return static_cast<int>(tail >> 60);
    }
    const uint32_t* stored = arena_ + entry.ids[0];
    const uint32_t count = entry.ids[1];
    if (word.size() > kMaxShortWord &&
        std::memcmp(stored + count, word.data(), word.size()) != 0) {
      continue;
    }
    std::copy_n(stored, count, ids);
    return static_cast<int>(count);
  }
  return -1;
}

void WordCache::Add(Key key, std::string_view word,
                    std::span<const uint32_t> ids, Allowance& allowance) {
  constexpr uint64_t kBeingWritten = 1;  // No key has this tail.
  if (word.size() > kMaxWord) return;
  const std::string_view kept = word.size() > kMaxShortWord ? word : "";
  const bool is_inline = kept.empty() && ids.size() <= kInlineIds;
  const size_t numbers = is_inline ? 0 : ids.size() + (kept.size() + 3) / 4;
  if (allowance.entries == 0 || allowance.end - allowance.next < numbers) {
    const size_t index = allowances_.fetch_add(1, std::memory_order_relaxed);
    if (index >= kAllowances) return;
    allowance = {kAllowanceEntries, index * kAllowanceNumbers,
                 (index + 1) * kAllowanceNumbers};
  }
  for (Entry& entry : std::span(const_cast<Entry*>(Home(key)), kMaxProbes)) {
    uint64_t tail = TailOf(entry).load(std::memory_order_relaxed);
    if (tail != 0 || !TailOf(entry).compare_exchange_strong(
                         tail, kBeingWritten, std::memory_order_relaxed)) {
      continue;
    }
    entry.head = key.head;
    uint32_t* stored = is_inline ? entry.ids.data() : arena_ + allowance.next;
    kept.copy(reinterpret_cast<char*>(std::ranges::copy(ids, stored).out),
              kept.size());
    if (!is_inline) {
      entry.ids = {static_cast<uint32_t>(allowance.next),
                   static_cast<uint32_t>(ids.size())};
    }
    TailOf(entry).store(key.tail | (is_inline ? ids.size() : kInArena) << 60,
                        std::memory_order_release);
    allowance.next += numbers;
    --allowance.entries;
    return;
  }
}

}  // namespace pipeline::internal
