#include "src/text/tokenizer/bpe.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <numeric>
#include <queue>
#include <utility>

#include "src/base/text.h"
#include "src/text/tokenizer/unicode.h"

namespace pipeline::internal {
namespace {

// A short word's candidates for merging: a rank, then a position of 6 bits. As
// positive floats they keep their order, and every CPU has an instruction for
// the minimum of those. The high bit keeps them from being denormal.
constexpr uint32_t CandidateOf(uint32_t rank, size_t position) {
  return 1U << 29 | rank << 6 | position;
}

// `count` is a multiple of 16.
uint32_t LowestCandidate(const uint32_t* candidates, size_t count) {
  using Floats [[gnu::vector_size(16)]] = float;
  const auto lower = [](Floats a, Floats b) { return a < b ? a : b; };
  const auto of_sixteen = [&](size_t first) {
    const auto load = [&](size_t i) {
      Floats four;
      std::memcpy(&four, candidates + first + i, sizeof four);
      return four;
    };
    return lower(lower(load(0), load(4)), lower(load(8), load(12)));
  };
  Floats low = of_sixteen(0);
  for (size_t i = 16; i < count; i += 16) low = lower(low, of_sixteen(i));
  low = lower(low, __builtin_shufflevector(low, low, 2, 3, 0, 1));
  low = lower(low, __builtin_shufflevector(low, low, 1, 0, 3, 2));
  const float lowest = low[0];
  return std::bit_cast<uint32_t>(lowest);
}

}  // namespace

Bpe::Bpe(BpeSpec spec)
    : vocabulary_(std::move(spec.vocabulary)),
      ranks_(spec.merges),
      byte_ranks_(1 << 16, kNoMerge) {
  byte_ids_.fill(kNoToken);
  std::vector<std::string_view> tokens;
  for (const auto& [bytes, id] : vocabulary_) {
    if (id >= tokens.size()) tokens.resize(id + 1);
    tokens[id] = bytes;
    if (bytes.size() == 1) byte_ids_[static_cast<uint8_t>(bytes[0])] = id;
  }
  for (const std::string_view token : tokens) sizes_.push_back(token.size());
  whole_chars_ = WholeChars(tokens, byte_ids_, spec.merges, ranks_);
  for (const Merge& merge : spec.merges) merged_.push_back(merge.merged);
  for (size_t pair = 0; pair < byte_ranks_.size(); ++pair) {
    const uint32_t left = byte_ids_[pair >> 8];
    const uint32_t right = byte_ids_[pair & 255];
    if (left != kNoToken && right != kNoToken)
      byte_ranks_[pair] = ranks_.Rank(left, right);
  }
  if (spec.ignore_merges) unreached_ = FindUnreached(tokens);
}

TokenIds Bpe::FindUnreached(std::span<const std::string_view> tokens) const {
  std::vector<uint32_t> ids(
      std::accumulate(sizes_.begin(), sizes_.end(), size_t{0}));
  std::vector<Job> jobs;
  uint32_t* next = ids.data();
  for (const std::string_view token : tokens) {
    if (!token.empty() && IsUtf8(token)) jobs.push_back({token, next});
    next += token.size();
  }
  Encode(jobs);
  TokenIds unreached;
  for (const Job& job : jobs) {
    if (job.count != 1 || tokens[*job.ids] != job.word)
      unreached.insert(*vocabulary_.find(job.word));
  }
  return unreached;
}

// A word that starts as up to kShortWord tokens, while it is being merged.
class Bpe::ShortWord {
 public:
  void StartFromBytes(const Bpe& bpe, std::string_view word) {
    SetSize(word.size());
    candidates_.fill(kNone);
    for (size_t i = 0; i < word.size(); ++i)
      tokens_[i] = bpe.byte_ids_[static_cast<uint8_t>(word[i])];
    for (size_t i = 0; i + 1 < word.size(); ++i)
      candidates_[i] = CandidateOf(bpe.FirstRank(word, i), i);
  }

  // Returns false if the word is too long.
  bool StartFromChars(const Bpe& bpe, std::string_view word) {
    const auto id_of_byte = [&](size_t at) {
      return bpe.byte_ids_[static_cast<uint8_t>(word[at])];
    };
    size_t count = 0;
    const auto add = [&](uint32_t token, uint32_t rank_with_last) {
      if (count > 0)
        candidates_[count - 1] = CandidateOf(rank_with_last, count - 1);
      tokens_[count++] = token;
    };
    candidates_.fill(kNone);
    for (size_t at = 0; at < word.size();) {
      const auto [code, size] = DecodeChar(&word[at]);
      if (count + size > kShortWord) return false;
      const size_t end = at + size;
      const uint32_t whole =
          bpe.whole_chars_.Find(code, word[at > 0 ? at - 1 : 0],
                                word[std::min(end, word.size() - 1)]);
      const uint32_t first = whole != kNoToken ? whole : id_of_byte(at);
      add(first, count > 0 ? bpe.ranks_.Rank(tokens_[count - 1], first) : 0);
      for (size_t i = at + 1; whole == kNoToken && i < end; ++i)
        add(id_of_byte(i), bpe.FirstRank(word, i - 1));
      at = end;
    }
    SetSize(count);
    return true;
  }

  // A merge has three steps, each of which asks for the memory that the next
  // needs. The first returns whether there is a merge to make.
  bool Choose(const Bpe& bpe) {
    const uint32_t best = LowestCandidate(candidates_.data(), scanned_);
    if (best >= kNone) return false;
    at_ = best & 63;
    merged_ = &bpe.merged_[best >> 6 & kNoMerge];
    __builtin_prefetch(merged_);
    return true;
  }

  void Join(const Bpe& bpe) {
    const uint32_t token = tokens_[at_] = *merged_;
    uint64_t later = starts_ & ~uint64_t{1} << at_;
    const size_t absorbed = std::countr_zero(later);
    starts_ ^= uint64_t{1} << absorbed;
    later &= later - 1;
    candidates_[absorbed] = kNone;
    // Where it has no neighbour, it looks up some other pair and drops the
    // result, which is quicker than a branch.
    const uint64_t earlier = starts_ & ((uint64_t{1} << at_) - 1);
    left_ = 63 - std::countl_zero(earlier | 1);
    is_last_ = later == 0;
    with_left_ = bpe.ranks_.Find(tokens_[left_], token);
    with_right_ =
        bpe.ranks_.Find(token, tokens_[std::countr_zero(later | is_last_)]);
  }

  void Rerank() {
    candidates_[left_] = CandidateOf(with_left_.Rank(), left_);
    candidates_[at_] =
        CandidateOf(with_right_.Rank() | is_last_ * kNoMerge, at_);
  }

  size_t Write(uint32_t* ids) const {
    size_t count = 0;
    for (uint64_t starts = starts_; starts != 0; starts &= starts - 1)
      ids[count++] = tokens_[std::countr_zero(starts)];
    return count;
  }

 private:
  static constexpr uint32_t kNone = CandidateOf(kNoMerge, 0);

  void SetSize(size_t tokens) {
    starts_ = ~uint64_t{0} >> (kShortWord - tokens);
    scanned_ = (tokens + 15) / 16 * 16;
  }

  // These three go by the position at which a token's first part started.
  alignas(64) std::array<uint32_t, kShortWord> candidates_;
  std::array<uint32_t, kShortWord> tokens_;
  uint64_t starts_;
  size_t scanned_;
  // The merge that is under way.
  size_t at_;
  size_t left_;
  uint64_t is_last_;
  const uint32_t* merged_;
  MergeTable::Lookup with_left_;
  MergeTable::Lookup with_right_;
};

bool Bpe::StartJob(Job& job, ShortWord& merging) const {
  const std::string_view word = job.word;
  if (!unreached_.empty()) {
    if (const auto whole = unreached_.find(word); whole != unreached_.end()) {
      *job.ids = whole->second;
      job.count = 1;
      return false;
    }
  }
  const auto has_token = [this](char byte) { return HasToken(byte); };
  if (!std::ranges::all_of(word, has_token)) {
    std::string kept(word);
    std::erase_if(kept, std::not_fn(has_token));
    job.count = kept.empty() ? 0 : EncodeAnySize(kept, job.ids);
    return false;
  }
  const auto is_ascii = [](char byte) { return (byte & 0x80) == 0; };
  if (word.size() <= kShortWord && std::ranges::all_of(word, is_ascii)) {
    merging.StartFromBytes(*this, word);
    return true;
  }
  if (merging.StartFromChars(*this, word)) return true;
  job.count = EncodeAnySize(word, job.ids);
  return false;
}

// Each merge must wait for the lookups of the one before. So several words take
// turns, and the CPU works on one while the others wait for memory.
void Bpe::Encode(std::span<Job> jobs) const {
  struct Lane {
    ShortWord word;
    Job* job;
  };
  constexpr size_t kLanes = 12;
  std::array<Lane, kLanes> all;
  std::array<Lane*, kLanes> lanes{};  // The first `busy` have a word.
  auto next = jobs.begin();
  const auto start = [&](Lane& lane) {
    while (next != jobs.end() && !StartJob(*next, lane.word)) ++next;
    if (next == jobs.end()) return false;
    lane.job = &*next++;
    return true;
  };
  size_t busy = 0;
  for (; busy < kLanes && start(all[busy]); ++busy) lanes[busy] = &all[busy];
  while (busy > 0) {
    for (size_t i = 0; i < busy;) {
      Lane& lane = *lanes[i];
      if (lane.word.Choose(*this)) {
        ++i;
        continue;
      }
      lane.job->count = lane.word.Write(lane.job->ids);
      if (!start(lane)) lanes[i] = lanes[--busy];
    }
    for (size_t i = 0; i < busy; ++i) lanes[i]->word.Join(*this);
    for (size_t i = 0; i < busy; ++i) lanes[i]->word.Rerank();
  }
}

// Tokens are a word's encoding if each neighbouring pair is the encoding of its
// own bytes. So a long word is encoded a window at a time. Each window begins
// with the last tokens so far, and is right if the first of them comes out
// again. If not, it is tried with twice as many.
size_t Bpe::EncodeAnySize(std::string_view word, uint32_t* ids) const {
  size_t count = EncodeShort(word.substr(0, kShortWord), ids);
  for (size_t end = kShortWord; end < word.size();) {
    size_t begin = end;
    for (size_t more = 2;; more *= 2) {
      for (const size_t keep = count - std::min(count, more); count > keep;)
        begin -= sizes_[ids[--count]];
      const std::string_view window =
          word.substr(begin, std::max(kShortWord, 2 * (end - begin)));
      const uint32_t first = ids[count];
      const size_t made = window.size() <= kShortWord
                              ? EncodeShort(window, ids + count)
                              : EncodeWithHeap(window, ids + count);
      if (count == 0 || ids[count] == first) {
        count += made;
        end = begin + window.size();
        break;
      }
    }
  }
  return count;
}

size_t Bpe::EncodeShort(std::string_view word, uint32_t* ids) const {
  ShortWord merging;
  merging.StartFromBytes(*this, word);
  while (merging.Choose(*this)) {
    merging.Join(*this);
    merging.Rerank();
  }
  return merging.Write(ids);
}

size_t Bpe::EncodeWithHeap(std::string_view word, uint32_t* ids) const {
  // By the position of a token's first byte.
  struct Token {
    uint32_t id;
    uint32_t rank;  // With the next token.
    size_t previous;
  };
  using Candidate = std::pair<uint32_t, size_t>;
  std::vector<Token> tokens(word.size());
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> heap;
  const auto offer = [&](size_t at, uint32_t rank) {
    tokens[at].rank = rank;
    if (rank != kNoMerge) heap.emplace(rank, at);
  };
  const auto next = [&](size_t at) { return at + sizes_[tokens[at].id]; };
  for (size_t i = 0; i < word.size(); ++i) {
    tokens[i] = {byte_ids_[static_cast<uint8_t>(word[i])], kNoMerge, i - 1};
    if (i > 0) offer(i - 1, FirstRank(word, i - 1));
  }
  while (!heap.empty()) {
    const auto [rank, at] = heap.top();
    heap.pop();
    if (tokens[at].rank != rank) continue;  // The pair has changed since.
    tokens[next(at)].rank = tokens[at].rank = kNoMerge;
    const uint32_t id = tokens[at].id = merged_[rank];
    if (const size_t left = tokens[at].previous; at > 0)
      offer(left, ranks_.Rank(tokens[left].id, id));
    if (const size_t right = next(at); right < word.size()) {
      tokens[right].previous = at;
      offer(at, ranks_.Rank(id, tokens[right].id));
    }
  }
  size_t count = 0;
  for (size_t at = 0; at < word.size(); at = next(at))
    ids[count++] = tokens[at].id;
  return count;
}

}  // namespace pipeline::internal
