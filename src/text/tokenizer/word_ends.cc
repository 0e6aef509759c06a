// Each class of characters becomes a bit mask over the text's bytes, in which
// all bytes of a character are alike. A pattern is then a few shifts and
// logical operations, with no branch for each word.
//
// The rules cover the common cases. They mark the others as hard, such as
// contractions and long numbers, and MatchWord() goes over the stretch around
// each. Such a stretch lies between two places where a word ends in every
// pattern, whatever surrounds them: the end of a number, or of letters.

#include "src/text/tokenizer/word_ends.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace pipeline::internal {
namespace {

// Of 64 bytes. Those past the text's end are in none.
struct ClassMasks {
  uint64_t upper = 0;  // Also title case.
  uint64_t lower = 0;
  uint64_t caseless = 0;  // Also modifiers.
  uint64_t mark = 0;
  uint64_t number = 0;
  uint64_t sign = 0;  // Punctuation and symbols.
  uint64_t other = 0;
  uint64_t blank = 0;
  uint64_t newline = 0;
  // These overlap with those above.
  uint64_t cjk = 0;
  uint64_t rare = 0;  // White space outside ASCII, and new numbers.
  uint64_t space = 0;
  uint64_t apostrophe = 0;
  uint64_t slash = 0;
  uint64_t high = 0;
  uint64_t continuation = 0;

  uint64_t letter() const { return upper | lower | caseless; }
};

// Adds the characters outside ASCII, of which the first may begin earlier.
template <bool kFindsCjk>
void AddOtherScripts(const char* text, ClassMasks& masks) {
  using enum CharClass;
  const CharInfo* table = CharTable();
  std::array<uint64_t, static_cast<size_t>(kEnd)> by_class{};
  const auto add = [&](const char* first, int shift, int skipped) {
    const DecodedChar next = DecodeChar(first);
    const uint64_t bytes = ((uint64_t{1} << next.size) - 1) >> skipped << shift;
    by_class[static_cast<size_t>(table[next.code].kind())] |= bytes;
    if (kFindsCjk && IsDeepSeekCjk(next.code)) masks.cjk |= bytes;
  };
  int earlier = 0;
  while (IsContinuationByte(text[-earlier])) ++earlier;
  if (earlier > 0) add(text - earlier, 0, earlier);
  for (uint64_t firsts = masks.high & ~masks.continuation; firsts != 0;
       firsts &= firsts - 1) {
    add(text + std::countr_zero(firsts), std::countr_zero(firsts), 0);
  }
  const auto of = [&](auto... kinds) {
    return (by_class[static_cast<size_t>(kinds)] | ...);
  };
  masks.upper |= of(kUpper, kTitle);
  masks.lower |= of(kLower);
  masks.caseless = of(kModifier, kCaseless);
  masks.mark = of(kMark);
  masks.number |= of(kNumber);
  masks.sign |= of(kPunctuation, kSymbol);
  masks.other |= of(kOther, kNewNumber);
  masks.blank |= of(kBlank);
  masks.rare = of(kBlank, kNewNumber);
}

// `text` is the rest of the text, from the first of the 64 bytes on.
template <bool kFindsCjk>
ClassMasks Classify(const AsciiMasks& ascii, std::string_view text) {
  const uint64_t valid = text.size() < kMaskBytes
                             ? (uint64_t{1} << text.size()) - 1
                             : ~uint64_t{0};
  ClassMasks masks = {
      .upper = ascii.upper & valid,
      .lower = ascii.lower & valid,
      .number = ascii.digit & valid,
      .sign =
          ascii.visible & ~(ascii.upper | ascii.lower | ascii.digit) & valid,
      .other = ~(ascii.visible | ascii.whitespace | ascii.high) & valid,
      .blank = ascii.whitespace & ~ascii.newline & valid,
      .newline = ascii.newline & valid,
      .space = ascii.space & valid,
      .apostrophe = ascii.apostrophe & valid,
      .slash = ascii.slash & valid,
      .high = ascii.high & valid,
      .continuation = ascii.continuation & valid};
  if (masks.high != 0) AddOtherScripts<kFindsCjk>(text.data(), masks);
  return masks;
}

// Gives the bytes that come `distance` after those of a mask. Each object is
// called once for every 64 bytes, and carries bits from one call to the next.
class Following {
 public:
  uint64_t operator()(uint64_t mask, int distance = 1) {
    return mask << distance | std::exchange(carry_, mask >> (64 - distance));
  }

 private:
  uint64_t carry_ = 0;
};

// Likewise, it gives the runs of `through` that begin at `seeds`, which are
// their first bytes. An addition does that, by its carries.
class RunsFrom {
 public:
  uint64_t operator()(uint64_t seeds, uint64_t through) {
    const uint64_t runs = through & ~(through + ((seeds | carry_) & through));
    carry_ = runs >> 63;
    return runs;
  }

 private:
  uint64_t carry_ = 0;
};

// The bytes that come just before those of a mask, given the next mask too.
uint64_t Preceding(uint64_t mask, uint64_t next) {
  return mask >> 1 | next << 63;
}

// Says where words start. It is given one ClassMasks after another.
template <WordPattern::Family kFamily>
class WordRules {
 public:
  using enum WordPattern::Family;

  struct Result {
    uint64_t starts;
    uint64_t hard;
    uint64_t certain;
  };

  explicit WordRules(const WordPattern& pattern) : pattern_(pattern) {}

  Result Apply(const ClassMasks& now, const ClassMasks& next) {
    const uint64_t after_letter = after_letter_(now.letter());
    const uint64_t after_number = after_number_(now.number);
    const uint64_t after_space = after_space_(now.space);
    const uint64_t words = Words(now);
    const uint64_t signs = Signs(now);
    const uint64_t after_words = after_words_(words);
    const uint64_t after_signs = after_signs_(signs);
    const uint64_t word_starts = words & ~after_words;
    const uint64_t sign_starts = signs & ~after_signs & ~after_space;
    // The last blank before other text is a word's first character.
    const uint64_t last = Preceding(Solid(now), Solid(next));

    Result out = {
        .starts = sign_starts,
        .hard = now.rare | (pattern_.contractions ? now.apostrophe : 0),
        .certain =
            (after_letter & ~(now.letter() | now.mark | now.apostrophe)) |
            (after_number & ~now.number)};
    if (pattern_.max_digits == 1) {
      out.starts |= now.number & ~now.continuation;
    } else {
      out.starts |=
          now.number & ~after_number & (kFamily == kGpt2 ? ~after_space : ~0UL);
    }
    if constexpr (kFamily == kGpt2) {
      const uint64_t white = now.blank | now.newline;
      out.starts |= (word_starts & ~after_space) |
                    (white & (~after_white_(white) | last));
      return out;
    }
    if (pattern_.max_digits == 3) {
      const uint64_t second = now.number & after_number;
      out.hard |= second & fourth_digit_(second, 2);
    }

    // Newlines belong to the signs or blanks before them. So blanks after a
    // newline start a word, unless another newline follows them.
    const uint64_t tail = tail_(now.newline & after_signs, now.newline);
    const uint64_t white = (now.blank | now.newline) & ~tail;
    const uint64_t after_newline = after_newline_(now.newline);
    const uint64_t indent = indent_(now.blank & after_newline, now.blank);
    out.hard |= now.newline & after_indent_(indent);
    out.starts |=
        (white & ~after_white_(white)) | (now.blank & (after_newline | last));

    if constexpr (kFamily == kDeepSeek) {
      // An ASCII sign takes only ASCII letters with it.
      const uint64_t ascii = (now.upper | now.lower) & ~now.high;
      const uint64_t taken =
          taken_(after_sign_start_(sign_starts & ~now.high) & ascii, ascii);
      out.starts |= ((word_starts & ~after_prefix_(now.blank)) |
                     (words & after_taken_(taken))) &
                    ~taken;
      out.starts |= now.cjk & ~after_cjk_(now.cjk);
      out.hard |= now.other | (now.cjk & ~now.letter());
    } else {
      // A blank or a lone sign takes the letters after it.
      const uint64_t first_sign =
          sign_starts |
          taken_(after_sign_start_(sign_starts), now.continuation);
      out.starts |= word_starts & ~after_prefix_(first_sign | now.blank);
    }
    if constexpr (kFamily == kO200k) {
      out.starts |= now.upper & after_lower_(now.lower);
      out.hard |= (now.upper & after_caseless_(now.caseless | now.mark)) |
                  (now.mark & ~after_words) | (now.slash & after_newline);
    }
    return out;
  }

 private:
  uint64_t Words(const ClassMasks& masks) const {
    return (masks.letter() | (pattern_.marks_are_letters ? masks.mark : 0)) &
           ~masks.cjk;
  }
  uint64_t Signs(const ClassMasks& masks) const {
    return masks.sign | masks.other |
           (pattern_.marks_are_letters ? 0 : masks.mark);
  }
  // What is neither white space, nor cut out by an earlier pattern.
  uint64_t Solid(const ClassMasks& masks) const {
    const bool cuts_numbers =
        kFamily == kDeepSeek || (kFamily == kGpt2 && pattern_.max_digits == 1);
    return Words(masks) | Signs(masks) | (cuts_numbers ? 0 : masks.number);
  }

  WordPattern pattern_;
  Following after_letter_, after_number_, after_space_, after_words_,
      after_signs_, after_white_, fourth_digit_, after_newline_, after_indent_,
      after_sign_start_, after_prefix_, after_taken_, after_cjk_, after_lower_,
      after_caseless_;
  RunsFrom tail_, indent_, taken_;
};

// The first set bit at or after `at`, or `none`.
size_t NextBit(std::span<const uint64_t> bits, size_t at, size_t none) {
  uint64_t from = ~uint64_t{0} << at % 64;
  for (size_t i = at / 64; i < bits.size(); ++i, from = ~uint64_t{0}) {
    if ((bits[i] & from) != 0) return i * 64 + std::countr_zero(bits[i] & from);
  }
  return none;
}

// The last set bit at or before `at`, or 0.
size_t PreviousBit(std::span<const uint64_t> bits, size_t at) {
  uint64_t to = ~uint64_t{0} >> (63 - at % 64);
  for (size_t i = at / 64 + 1; i-- > 0; to = ~uint64_t{0}) {
    if ((bits[i] & to) != 0) return i * 64 + std::bit_width(bits[i] & to) - 1;
  }
  return 0;
}

}  // namespace

template <WordPattern::Family kFamily>
void WordEndFinder::ApplyRules(const WordPattern& pattern,
                               std::string_view text) {
  constexpr bool kFindsCjk = kFamily == WordPattern::Family::kDeepSeek;
  constexpr size_t kBatch = 64;
  std::array<AsciiMasks, kBatch> ascii;
  WordRules<kFamily> rules(pattern);
  ClassMasks now;
  const auto apply = [&](size_t i, const ClassMasks& next) {
    const auto result = rules.Apply(now, next);
    ends_[i] = result.starts;
    hard_[i] = result.hard;
    certain_[i] = result.certain;
  };
  const size_t count = ends_.size();
  for (size_t i = 0; i < count; ++i) {
    const std::string_view rest = text.substr(i * kMaskBytes);
    if (i % kBatch == 0)
      FindAsciiMasks(rest.data(), std::min(kBatch, count - i), ascii.data());
    const ClassMasks next = Classify<kFindsCjk>(ascii[i % kBatch], rest);
    if (i > 0) apply(i - 1, next);
    now = next;
  }
  apply(count - 1, {});
}

void WordEndFinder::RescanHardPlaces(const WordPattern& pattern,
                                     std::string_view text) {
  const size_t size = text.size();
  for (size_t at = 0; (at = NextBit(hard_, at, size)) < size;) {
    if (text[at] == '\'' && ContractionSize(text.substr(at), true) == 0) {
      ++at;
      continue;
    }
    const size_t end = NextBit(certain_, at + 1, size);
    for (at = PreviousBit(certain_, at); at < end;) {
      const size_t word_end = MatchWord(pattern, text, at);
      while (++at < word_end) ends_[at / 64] &= ~(uint64_t{1} << at % 64);
      ends_[at / 64] |= uint64_t{1} << at % 64;
    }
  }
}

std::span<const uint64_t> WordEndFinder::Find(const WordPattern& pattern,
                                              std::string_view text) {
  using enum WordPattern::Family;
  for (auto* bits : {&ends_, &hard_, &certain_})
    bits->resize(text.size() / kMaskBytes + 1);
  if (pattern.family == kGpt2) ApplyRules<kGpt2>(pattern, text);
  if (pattern.family == kCl100k) ApplyRules<kCl100k>(pattern, text);
  if (pattern.family == kO200k) ApplyRules<kO200k>(pattern, text);
  if (pattern.family == kDeepSeek) ApplyRules<kDeepSeek>(pattern, text);
  RescanHardPlaces(pattern, text);
  // Each word's start is the end of the one before.
  ends_.front() &= ~uint64_t{1};
  ends_.back() |= uint64_t{1} << text.size() % kMaskBytes;
  return ends_;
}

}  // namespace pipeline::internal
