// What tokenizers need to know of each character. The table is the library's
// own, so ids do not change with the system's version of Unicode.

#ifndef PIPELINE_TEXT_TOKENIZER_UNICODE_H_
#define PIPELINE_TEXT_TOKENIZER_UNICODE_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace pipeline::internal {

// scripts/unicode_runs.py has the same order.
enum class CharClass : uint8_t {
  kOther,
  kUpper,
  kLower,
  kTitle,
  kModifier,
  kCaseless,
  kMark,
  kNumber,
  kPunctuation,
  kSymbol,
  kBlank,    // White space, other than...
  kNewline,  // ...CR and LF.
  // A number to the pre-tokenizer Digits, but too new for patterns to know.
  kNewNumber,
  kEnd,  // Of no character: it stands for the end of the text.
};

// A set of classes.
using CharSet = uint32_t;
constexpr CharSet SetOf(auto... classes) {
  return ((CharSet{1} << static_cast<int>(classes)) | ...);
}
constexpr bool IsIn(CharClass kind, CharSet set) {
  return (SetOf(kind) & set) != 0;
}
inline constexpr CharSet kLetters =
    SetOf(CharClass::kUpper, CharClass::kLower, CharClass::kTitle,
          CharClass::kModifier, CharClass::kCaseless);
inline constexpr CharSet kWhitespace =
    SetOf(CharClass::kBlank, CharClass::kNewline);
inline constexpr CharSet kDigits =
    SetOf(CharClass::kNumber, CharClass::kNewNumber);

struct CharInfo {
  enum Flag : uint8_t {
    // The form may replace it, move it, or join it to the character before.
    kUnstableInNfc = 16,
    kUnstableInNfkc = 32,
    // It may be joined to an unstable character that follows.
    kComposes = 64,
    kWord = 128,  // \w
  };

  CharClass kind() const { return static_cast<CharClass>(bits & 15); }
  bool Has(Flag flag) const { return (bits & flag) != 0; }

  uint8_t bits;
};

inline constexpr char32_t kCodePoints = 0x110000;

// By code point. The first call builds it.
const CharInfo* CharTable();

struct DecodedChar {
  char32_t code;
  uint32_t size;  // In bytes.
};

// The text must be valid UTF-8, here and below.
inline DecodedChar DecodeChar(const char* text) {
  const auto first = static_cast<uint8_t>(text[0]);
  const auto next = [text](int i) -> char32_t { return text[i] & 0x3f; };
  if (first < 0x80) return {first, 1};
  if (first < 0xe0) return {(first & 0x1fU) << 6 | next(1), 2};
  if (first < 0xf0) return {(first & 0xfU) << 12 | next(1) << 6 | next(2), 3};
  return {(first & 7U) << 18 | next(1) << 12 | next(2) << 6 | next(3), 4};
}

inline bool IsContinuationByte(char byte) { return (byte & 0xc0) == 0x80; }

// Where the character begins that ends at `end`.
inline size_t PreviousChar(std::string_view text, size_t end) {
  while (IsContinuationByte(text[--end])) continue;
  return end;
}

// A range of a text's bytes.
struct TextRange {
  size_t begin;
  size_t end;

  std::string_view In(std::string_view text) const {
    return text.substr(begin, end - begin);
  }
};

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_TOKENIZER_UNICODE_H_
