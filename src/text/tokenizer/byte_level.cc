#include "src/text/tokenizer/byte_level.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <mutex>
#include <utility>

#include "src/base/system/process.h"

namespace pipeline::internal {
namespace {

// Those that are looked for after normalising, or else those before.
std::vector<AddedToken> TokensToFind(std::vector<AddedToken> tokens,
                                     bool normalized, NormalForm form) {
  std::erase_if(tokens, [&](const AddedToken& token) {
    return token.normalized != normalized;
  });
  Normalizer normalizer(normalized ? form : NormalForm::kNone);
  for (AddedToken& token : tokens)
    token.content = std::string(normalizer.Normalize(token.content));
  return tokens;
}

}  // namespace

ByteLevelTokenizer::ByteLevelTokenizer(ByteLevelSpec spec)
    : added_tokens_(std::move(spec.added_tokens)),
      form_(spec.form),
      raw_tokens_(TokensToFind(added_tokens_, false, form_)),
      normalized_tokens_(TokensToFind(added_tokens_, true, form_)),
      pre_tokenizer_(std::move(spec.steps)),
      bpe_(std::move(spec.model)) {}

ByteLevelTokenizer::~ByteLevelTokenizer() = default;

ByteLevelTokenizer::Lease ByteLevelTokenizer::LeaseEncoder() const {
  std::unique_lock lock(ProcessMutex());
  Lease encoder(idle_.release());
  if (encoder) idle_ = std::move(encoder->next_idle_);
  lock.unlock();
  return encoder ? std::move(encoder) : Lease(new TextEncoder(*this));
}

void ByteLevelTokenizer::Return::operator()(TextEncoder* encoder) const {
  // One that has grown for a larger text gives its memory back.
  constexpr size_t kMaxKeptText = size_t{1} << 20;
  std::unique_ptr<TextEncoder> owned(encoder);
  owned->cache_.reset();
  if (owned->longest_text_ > kMaxKeptText) return;
  const std::lock_guard lock(ProcessMutex());
  std::unique_ptr<TextEncoder>& idle = owned->tokenizer_->idle_;
  owned->next_idle_ = std::move(idle);
  idle = std::move(owned);
}

std::shared_ptr<WordCache> ByteLevelTokenizer::Cache() const {
  std::shared_ptr<WordCache> full;  // It is freed outside the lock.
  const std::lock_guard lock(ProcessMutex());
  if (!cache_ || cache_->full())
    full = std::exchange(cache_, std::make_shared<WordCache>());
  return cache_;
}

void TextEncoder::RenewCache() {
  cache_ = tokenizer_->Cache();
  if (allowed_in_.lock() == cache_) return;
  allowed_in_ = cache_;
  allowance_ = {};
}

uint32_t* TextEncoder::Reserve(size_t count) {
  const size_t needed = count_ + count + WordCache::kInlineIds;
  if (ids_.size() < needed) ids_.resize(needed + needed / 2);
  return ids_.data() + count_;
}

// `encode_rest` is given each text between two tokens. The ranges that it adds
// are within that text, and are moved here to be within `text`.
template <typename EncodeRest>
void TextEncoder::TakeOutTokens(const AddedTokenFinder& tokens,
                                std::string_view text,
                                const EncodeRest& encode_rest) {
  size_t done = 0;
  const auto encode_up_to = [&](size_t end) {
    if (done >= end) return;
    const size_t first = count_;
    encode_rest(text.substr(done, end - done));
    if (ranges_ == nullptr) return;
    for (TextRange& range : std::span(*ranges_).subspan(first))
      range = {range.begin + done, range.end + done};
  };
  size_t at = 0;
  while (const auto match = tokens.Next(text, at, splits_special_)) {
    encode_up_to(match->range.begin);
    *Reserve(1) = match->id;
    ++count_;
    if (ranges_ != nullptr) ranges_->push_back(match->range);
    done = match->range.end;
  }
  encode_up_to(text.size());
}

std::span<const uint32_t> TextEncoder::Encode(std::string_view text,
                                              bool splits_special,
                                              std::vector<TextRange>* ranges) {
  if (!cache_ || cache_->full()) RenewCache();
  count_ = 0;
  pending_.clear();  // An exception may have left some.
  longest_text_ = std::max(longest_text_, text.size());
  splits_special_ = splits_special;
  ranges_ = ranges;
  TakeOutTokens(tokenizer_->raw_tokens_, text, [this](std::string_view raw) {
    const size_t first = count_;
    TakeOutTokens(tokenizer_->normalized_tokens_, normalizer_.Normalize(raw),
                  [this](std::string_view rest) { EncodeNormalized(rest); });
    if (ranges_ == nullptr) return;
    for (TextRange& range : std::span(*ranges_).subspan(first))
      range = normalizer_.Original(range);
  });
  return {ids_.data(), count_};
}

void TextEncoder::EncodeNormalized(std::string_view text) {
  if (padded_.size() < text.size() + kTextPadding)
    padded_.resize(text.size() + kTextPadding);
  const size_t size = text.copy(padded_.data(), text.size());
  EncodePiece({{padded_.data(), size}, 0}, 0);
}

void TextEncoder::EncodePiece(Piece piece, size_t step) {
  const auto& [splitters, pattern] = tokenizer_->pre_tokenizer_;
  const std::string_view text = piece.text;
  if (step == splitters.size()) {
    if (pattern) {
      EncodeWords(text, word_ends_.Find(*pattern, text));
    } else {
      Defer(text, Reserve(text.size()));
      count_ += text.size();
      EncodePending();
    }
    if (ranges_ != nullptr) AddRanges(piece);
  } else if (!splitters[step].adds_space()) {
    for (const TextRange part : splitters[step].Split(text)) {
      EncodePiece({part.In(text), piece.OffsetOf(part.begin),
                   piece.added - std::min(piece.added, part.begin)},
                  step + 1);
    }
  } else if (text[0] == ' ') {
    EncodePiece(piece, step + 1);
  } else {
    std::string spaced(1 + text.size() + kTextPadding, ' ');
    const size_t size = 1 + text.copy(&spaced[1], text.size());
    EncodePiece({{spaced.data(), size}, piece.offset, piece.added + 1},
                step + 1);
  }
}

// Words go in batches. The first loop asks the CPU for each one's entry in the
// cache, which has arrived by the time that the second loop reads it.
void TextEncoder::EncodeWords(std::string_view text,
                              std::span<const uint64_t> ends) {
  struct Word {
    WordCache::Key key;
    const WordCache::Entry* entry;
    const char* end;
  };
  constexpr size_t kBatch = 256;
  std::array<Word, kBatch + kMaskBytes> words;
  const WordCache& cache = *cache_;
  const char* begin = text.data();
  for (size_t i = 0; i < ends.size();) {
    const char* const first = begin;
    Word* last = words.data();
    for (; i < ends.size() && last < words.data() + kBatch; ++i) {
      const char* base = text.data() + i * kMaskBytes;
      for (uint64_t bits = ends[i]; bits != 0; bits &= bits - 1) {
        const char* end = base + std::countr_zero(bits);
        const WordCache::Key key = WordCache::ShortKey(begin, end - begin);
        *last = {key, cache.Home(key), end};
        __builtin_prefetch(last++->entry);
        begin = end;
      }
    }
    uint32_t* out = Reserve(begin - first);
    for (const Word* word = words.data(); word != last; ++word) {
      size_t count = WordCache::ReadInline(*word->entry, word->key, out);
      if (count > WordCache::kInlineIds) [[unlikely]] {
        const char* start = word == words.data() ? first : word[-1].end;
        count = word->end - start;
        Defer({start, count}, out);
      }
      out += count;
    }
    count_ = out - ids_.data();
    if (!pending_.empty()) EncodePending();
  }
}

void TextEncoder::Defer(std::string_view word, uint32_t* ids) {
  const WordCache::Key key = WordCache::KeyOf(word);
  __builtin_prefetch(cache_->Home(key));
  pending_.push_back({{word, ids}, key});
}

void TextEncoder::EncodePending() {
  for (const Pending& word : pending_) cache_->PrefetchIds(word.key);
  unknown_.clear();
  for (auto& [job, key, is_known] : pending_) {
    const int found = cache_->Find(key, job.word, job.ids);
    is_known = found >= 0;
    job.count = found;
    if (!is_known) unknown_.push_back(job);
  }
  tokenizer_->bpe_.Encode(unknown_);
  // Each word's room is closed up, by moving its ids and those that follow.
  auto encoded = unknown_.begin();
  uint32_t* out = pending_.front().job.ids;
  const uint32_t* rest = out;
  for (auto& [job, key, is_known] : pending_) {
    if (!is_known) {
      job = *encoded++;
      cache_->Add(key, job.word, {job.ids, job.count}, allowance_);
    }
    const size_t count = job.ids + job.count - rest;
    std::memmove(out, rest, count * sizeof *out);
    out += count;
    rest = job.ids + job.word.size();
  }
  const size_t count = ids_.data() + count_ - rest;
  std::memmove(out, rest, count * sizeof *out);
  count_ = out + count - ids_.data();
  pending_.clear();
}

// For the ids that have no range yet, which are those of the piece.
void TextEncoder::AddRanges(Piece piece) {
  const Bpe& bpe = tokenizer_->bpe_;
  size_t at = 0;
  for (size_t i = ranges_->size(); i < count_; ++i) {
    while (!bpe.HasToken(piece.text[at])) ++at;
    const size_t begin = at;
    for (size_t left = bpe.TokenSize(ids_[i]); left > 0; ++at)
      left -= bpe.HasToken(piece.text[at]) ? 1 : 0;
    ranges_->push_back({piece.OffsetOf(begin), piece.OffsetOf(at)});
  }
}

}  // namespace pipeline::internal
