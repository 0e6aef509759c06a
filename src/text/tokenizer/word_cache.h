// The ids of the words seen so far, which all of a tokenizer's threads share.
//
// It is a hash table that is only added to, so readers take no lock. An entry
// never changes once it is published. When the table is full, its owner starts
// a new one, in which the common words soon stand again.

#ifndef PIPELINE_TEXT_TOKENIZER_WORD_CACHE_H_
#define PIPELINE_TEXT_TOKENIZER_WORD_CACHE_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "src/base/random.h"

namespace pipeline::internal {

// Thread-safe.
class WordCache {
 public:
  static constexpr size_t kMaxShortWord = 15;
  static constexpr size_t kMaxWord = 127;
  static constexpr size_t kInlineIds = 4;

  // A short word's bytes, with its size in the last. For a longer word, its
  // hash and its size.
  struct Key {
    uint64_t head;
    uint64_t tail;
  };

  struct alignas(32) Entry {
    uint64_t head;
    // The key's tail, with the number of inline ids in its top four bits. It is
    // 0 while the entry is free, and is written last.
    uint64_t tail;
    // The ids; or where they are in the arena, and how many.
    std::array<uint32_t, kInlineIds> ids;
  };

  // The room that one thread may fill without asking for more.
  struct Allowance {
    size_t entries = 0;
    size_t next = 0;  // In the arena.
    size_t end = 0;
  };

  WordCache();
  WordCache(const WordCache&) = delete;
  WordCache& operator=(const WordCache&) = delete;
  ~WordCache();

  // Reads 16 bytes. For a longer word, it gives a key that no entry has.
  static Key ShortKey(const char* word, size_t size) {
    const KeyMask& mask = kKeyMasks[std::min(size, kMaxShortWord + 1)];
    Key key;
    std::memcpy(&key, word, sizeof key);
    return {key.head & mask.head, (key.tail & mask.tail) | mask.size};
  }
  // The first place where the key's entry may be.
  const Entry* Home(Key key) const {
    const uint64_t hash =
        (key.head + key.tail * 0xbf58476d1ce4e5b9) * kGoldenRatio;
    return entries_ + (hash >> (64 - kEntryBits));
  }
  // The quick case: if the entry has this key and holds its ids itself, writes
  // kInlineIds numbers and returns how many are ids. Otherwise returns more.
  static size_t ReadInline(const Entry& entry, Key key, uint32_t* ids) {
    const uint64_t tail = TailOf(entry).load(std::memory_order_acquire);
    if ((tail ^ key.tail) << 4 != 0 || entry.head != key.head) return kInArena;
    std::memcpy(ids, entry.ids.data(), sizeof entry.ids);
    return tail >> 60;
  }

  // The word must have 16 readable bytes after it.
  static Key KeyOf(std::string_view word);
  // Asks the CPU for the ids, if the key's home has them in the arena.
  void PrefetchIds(Key key) const {
    const Entry& entry = *Home(key);
    if (TailOf(entry).load(std::memory_order_acquire) >> 60 == kInArena)
      __builtin_prefetch(arena_ + entry.ids[0]);
  }
  // Writes the word's ids. Returns how many, or -1 if it lacks the word.
  int Find(Key key, std::string_view word, uint32_t* ids) const;
  // Does nothing if it is full, or the word is longer than kMaxWord.
  void Add(Key key, std::string_view word, std::span<const uint32_t> ids,
           Allowance& allowance);
  bool full() const {
    return allowances_.load(std::memory_order_relaxed) >= kAllowances;
  }

 private:
  struct KeyMask {
    uint64_t head;
    uint64_t tail;
    uint64_t size;
  };

  static constexpr int kEntryBits = 20;
  static constexpr size_t kInArena = 15;  // In place of a number of ids.
  // These fill at most half of the entries, and an arena of 16 MiB.
  static constexpr size_t kAllowances = 2048;
  static constexpr size_t kAllowanceEntries = 256;
  static constexpr size_t kAllowanceNumbers = 2048;
  // A word is not kept if so many entries from its home on are taken.
  static constexpr size_t kMaxProbes = 16;
  static const std::array<KeyMask, kMaxShortWord + 2> kKeyMasks;

  static std::atomic_ref<uint64_t> TailOf(const Entry& entry) {
    return std::atomic_ref(const_cast<uint64_t&>(entry.tail));
  }
  static size_t MappedBytes();

  Entry* entries_;
  // Ids that do not fit their entry, each followed by its word if that is long.
  uint32_t* arena_;
  alignas(64) std::atomic<size_t> allowances_ = 0;  // Given so far.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_TOKENIZER_WORD_CACHE_H_
