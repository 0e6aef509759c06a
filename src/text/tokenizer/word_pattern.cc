#include "src/text/tokenizer/word_pattern.h"

#include <fmt/core.h>

#include <string>

namespace pipeline::internal {
namespace {

// Matches one word. Each method takes a position, and returns where its match
// ends, which is that position if there is none.
class WordMatcher {
 public:
  using enum CharClass;

  WordMatcher(const WordPattern& pattern, std::string_view text)
      : pattern_(pattern), text_(text) {}

  size_t Gpt2(size_t at) {
    if (pattern_.max_digits == 1) {
      if (Is(at, kDigits)) return After(at);
      ends_at_ = kDigits;
    }
    if (const size_t size = ContractionSize(text_.substr(at), false))
      return at + size;
    const size_t first = text_[at] == ' ' ? at + 1 : at;
    for (const CharSet set : {kLetters, SetOf(kNumber), kRest}) {
      if (Is(first, set)) return Run(first, set);
    }
    return Whitespace(at, false);
  }

  size_t Cl100k(size_t at) const {
    if (const size_t size = ContractionSize(text_.substr(at), true))
      return at + size;
    const CharSet letters = pattern_.marks_are_letters ? kWordParts : kLetters;
    const size_t first = Is(at, kPrefixes & ~letters) ? After(at) : at;
    if (Is(first, letters)) return Run(first, letters);
    return NoLetters(at, kRest & ~letters, "\r\n");
  }

  size_t O200k(size_t at) const {
    constexpr CharSet kEither = SetOf(kModifier, kCaseless, kMark);
    const size_t first = Is(at, kPrefixes & ~kWordParts) ? After(at) : at;
    if (!Is(first, kWordParts)) return NoLetters(at, kRest, "\r\n/");
    // Capitals and then small letters. Without those, it ends after the last
    // letter that has no case, if there is one.
    size_t end = first;
    size_t caseless_end = 0;
    while (Is(end, kEither | SetOf(kUpper, kTitle))) {
      if (Is(end, kEither)) caseless_end = After(end);
      end = After(end);
    }
    if (Is(end, SetOf(kLower))) {
      end = Run(end, kEither | SetOf(kLower));
    } else if (caseless_end > 0) {
      end = caseless_end;
    }
    if (!pattern_.contractions) return end;
    return end + ContractionSize(text_.substr(end), true);
  }

  size_t DeepSeek(size_t at) {
    constexpr CharSet kSigns = SetOf(kPunctuation, kSymbol);
    constexpr CharSet kUnmatched = SetOf(kOther, kNewNumber);
    if (Is(at, SetOf(kNumber))) return Digits(at);
    ends_at_ = SetOf(kNumber);
    in_cjk_ = IsDeepSeekCjk(DecodeChar(&text_[at]).code);
    size_t end = After(at);
    if (end == at + 1 && Is(at, kSigns)) {
      while (Is(end, kLetters) && After(end) == end + 1) ++end;
      if (end > at + 1) return end;
    }
    const size_t first = Is(at, kUnmatched | SetOf(kBlank)) ? end : at;
    if (Is(first, kWordParts)) return Run(first, kWordParts);
    if (!Is(at, kUnmatched)) return NoLetters(at, kSigns, "\r\n");
    // What lies between two matches is a word too.
    while (Is(end, kUnmatched) && !Is(After(end), kWordParts)) end = After(end);
    return end;
  }

 private:
  static constexpr CharSet kWordParts = kLetters | SetOf(kMark);
  // [^\s\p{L}\p{N}]
  static constexpr CharSet kRest =
      SetOf(kOther, kMark, kPunctuation, kSymbol, kNewNumber);
  // [^\r\n\p{L}\p{N}]
  static constexpr CharSet kPrefixes = kRest | SetOf(kBlank);

  CharClass ClassAt(size_t at) const {
    if (at == text_.size()) return kEnd;
    const char32_t code = DecodeChar(&text_[at]).code;
    const CharClass kind = table_[code].kind();
    if (in_cjk_ && *in_cjk_ != IsDeepSeekCjk(code)) return kEnd;
    return IsIn(kind, ends_at_) ? kEnd : kind;
  }
  bool Is(size_t at, CharSet set) const { return IsIn(ClassAt(at), set); }
  size_t After(size_t at) const { return at + DecodeChar(&text_[at]).size; }

  size_t Run(size_t at, CharSet set) const {
    while (Is(at, set)) at = After(at);
    return at;
  }

  size_t Digits(size_t at) const {
    for (int i = 0; i < pattern_.max_digits && Is(at, SetOf(kNumber)); ++i)
      at = After(at);
    return at;
  }

  // \p{N}{1,3}| ?[signs]+[tail]*|\s*[\r\n]+|\s+(?!\S)|\s+
  size_t NoLetters(size_t at, CharSet signs, std::string_view tail) const {
    if (Is(at, SetOf(kNumber))) return Digits(at);
    const size_t first = text_[at] == ' ' ? at + 1 : at;
    if (!Is(first, signs)) return Whitespace(at, true);
    size_t end = Run(first, signs);
    while (!Is(end, SetOf(kEnd)) && tail.find(text_[end]) != tail.npos) ++end;
    return end;
  }

  // \s+(?!\S)|\s+, and perhaps \s*[\r\n]+ before those.
  size_t Whitespace(size_t at, bool to_last_newline) const {
    const size_t end = Run(at, kWhitespace);
    if (to_last_newline) {
      const size_t last = text_.substr(at, end - at).find_last_of("\r\n");
      if (last != std::string_view::npos) return at + last + 1;
    }
    const size_t last = PreviousChar(text_, end);
    return last == at || Is(end, SetOf(kEnd)) ? end : last;
  }

  WordPattern pattern_;
  std::string_view text_;
  const CharInfo* table_ = CharTable();
  // Where an earlier pattern has cut the text, which is then its end: at these
  // classes, and where DeepSeek's CJK characters begin or end.
  CharSet ends_at_ = 0;
  std::optional<bool> in_cjk_;
};

}  // namespace

std::optional<WordPattern> RecognizePattern(std::string_view regex) {
  using enum WordPattern::Family;
  // Some files hold CR and LF themselves, and others their escapes.
  std::string given;
  for (const char c : regex)
    given += c == '\r' ? R"(\r)" : c == '\n' ? R"(\n)" : std::string(1, c);
  constexpr std::string_view kShort = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
  constexpr std::string_view kPrefix = R"([^\r\n\p{L}\p{N}]?)";
  constexpr std::string_view kSpaces = R"(\s*[\r\n]+|\s+(?!\S)|\s+)";
  if (given == kGpt2Regex) return WordPattern{};
  if (given == fmt::format("{}|{}",
                           R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+)"
                           R"(|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)"
                           R"(| ?[\p{P}\p{S}]+[\r\n]*)",
                           kSpaces)) {
    return WordPattern{kDeepSeek, 3, false, true};
  }
  for (const int digits : {1, 3}) {
    const std::string_view number = digits == 1 ? R"(\p{N})" : R"(\p{N}{1,3})";
    for (const bool marks : {false, true}) {
      if (given == fmt::format(R"({}|{}{}+|{}| ?[^\s{}\p{{N}}]+[\r\n]*|{})",
                               kShort, kPrefix,
                               marks ? R"([\p{L}\p{M}])" : R"(\p{L})", number,
                               marks ? R"(\p{L}\p{M})" : R"(\p{L})", kSpaces)) {
        return WordPattern{kCl100k, digits, true, marks};
      }
    }
    for (const bool contractions : {false, true}) {
      if (given == fmt::format("{0}{1}*{2}+{3}|{0}{1}+{2}*{3}|{4}|{5}|{6}",
                               kPrefix, R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])",
                               R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])",
                               contractions ? fmt::format("{}?", kShort) : "",
                               number, R"( ?[^\s\p{L}\p{N}]+[\r\n/]*)",
                               kSpaces)) {
        return WordPattern{kO200k, digits, contractions, true};
      }
    }
  }
  return std::nullopt;
}

size_t ContractionSize(std::string_view text, bool any_case) {
  if (text.size() < 2 || text[0] != '\'') return 0;
  const int fold = any_case ? 0x20 : 0;
  const int third = text.size() > 2 ? text[2] | fold : 0;
  switch (text[1] | fold) {
    case 's':
    case 't':
    case 'm':
    case 'd':
      return 2;
    case 'r':
    case 'v':
      return third == 'e' ? 3 : 0;
    case 'l':
      return third == 'l' ? 3 : 0;
    default:  // The long s is another case of s.
      return any_case && text.starts_with("'\u017f") ? 3 : 0;
  }
}

size_t MatchWord(const WordPattern& pattern, std::string_view text,
                 size_t begin) {
  using enum WordPattern::Family;
  WordMatcher matcher(pattern, text);
  if (pattern.family == kGpt2) return matcher.Gpt2(begin);
  if (pattern.family == kCl100k) return matcher.Cl100k(begin);
  if (pattern.family == kO200k) return matcher.O200k(begin);
  return matcher.DeepSeek(begin);
}

}  // namespace pipeline::internal
