// A byte-level BPE tokenizer. A text goes through four steps: added tokens are
// taken out, the rest is normalised, that is cut into words, and each word is
// encoded, which nearly always means finding it in a cache.

#ifndef PIPELINE_TEXT_TOKENIZER_BYTE_LEVEL_H_
#define PIPELINE_TEXT_TOKENIZER_BYTE_LEVEL_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "src/text/tokenizer/added_tokens.h"
#include "src/text/tokenizer/bpe.h"
#include "src/text/tokenizer/normalizer.h"
#include "src/text/tokenizer/pre_tokenizer.h"
#include "src/text/tokenizer/word_cache.h"
#include "src/text/tokenizer/word_ends.h"

namespace pipeline::internal {

struct ByteLevelSpec {
  std::vector<AddedToken> added_tokens;
  NormalForm form = NormalForm::kNone;
  std::vector<SplitStep> steps;
  BpeSpec model;
};

class TextEncoder;

// Thread-safe.
class ByteLevelTokenizer {
 public:
  struct Return {
    void operator()(TextEncoder* encoder) const;
  };
  // It goes back to the tokenizer, which must outlive it.
  using Lease = std::unique_ptr<TextEncoder, Return>;

  explicit ByteLevelTokenizer(ByteLevelSpec spec);
  ~ByteLevelTokenizer();

  Lease LeaseEncoder() const;

  const Bpe& bpe() const { return bpe_; }
  const std::vector<AddedToken>& added_tokens() const { return added_tokens_; }

 private:
  friend class TextEncoder;

  // The current cache, or a new one if that is full.
  std::shared_ptr<WordCache> Cache() const;

  std::vector<AddedToken> added_tokens_;
  NormalForm form_;
  AddedTokenFinder raw_tokens_;
  AddedTokenFinder normalized_tokens_;
  PreTokenizer pre_tokenizer_;
  Bpe bpe_;
  // ProcessMutex() guards these, so that a forked child can use them.
  mutable std::shared_ptr<WordCache> cache_;
  mutable std::unique_ptr<TextEncoder> idle_;  // The first of a list.
};

// One thread's memory for encoding texts.
class TextEncoder {
 public:
  explicit TextEncoder(const ByteLevelTokenizer& tokenizer)
      : tokenizer_(&tokenizer), normalizer_(tokenizer.form_) {}

  // The text is valid UTF-8, and the ids last until the next call. If `ranges`
  // is not null, it gets the bytes of the text that each id stands for.
  std::span<const uint32_t> Encode(std::string_view text, bool splits_special,
                                   std::vector<TextRange>* ranges = nullptr);

 private:
  friend class ByteLevelTokenizer;

  // A part of the normalised text, with padding after it.
  struct Piece {
    std::string_view text;
    size_t offset;
    size_t added = 0;  // Its first bytes, which the normalised text lacks.

    size_t OffsetOf(size_t at) const {
      return offset + (at > added ? at - added : 0);
    }
  };

  // A word that has been deferred.
  struct Pending {
    Bpe::Job job;
    WordCache::Key key;
    bool is_known = false;  // To the cache.
  };

  template <typename EncodeRest>
  void TakeOutTokens(const AddedTokenFinder& tokens, std::string_view text,
                     const EncodeRest& encode_rest);
  void EncodeNormalized(std::string_view text);
  // Applies the splitters from `step` on, and encodes the words.
  void EncodePiece(Piece piece, size_t step);
  void EncodeWords(std::string_view text, std::span<const uint64_t> ends);
  // Leaves room at `ids` for a word that EncodePending() will see to.
  void Defer(std::string_view word, uint32_t* ids);
  void EncodePending();
  void AddRanges(Piece piece);
  // Returns room for that many more ids, and for the cache to write past them.
  uint32_t* Reserve(size_t count);
  void RenewCache();

  const ByteLevelTokenizer* tokenizer_;
  std::unique_ptr<TextEncoder> next_idle_;
  // An idle encoder does not keep a full cache alive.
  std::shared_ptr<WordCache> cache_;
  std::weak_ptr<WordCache> allowed_in_;
  WordCache::Allowance allowance_;
  Normalizer normalizer_;
  WordEndFinder word_ends_;
  std::string padded_;
  std::vector<Pending> pending_;
  std::vector<Bpe::Job> unknown_;
  std::vector<uint32_t> ids_;
  size_t count_ = 0;  // Of those that are in use.
  size_t longest_text_ = 0;
  bool splits_special_ = false;
  std::vector<TextRange>* ranges_ = nullptr;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_TOKENIZER_BYTE_LEVEL_H_
