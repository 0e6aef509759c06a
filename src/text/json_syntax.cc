#include "src/text/json_syntax.h"

#include <bit>
#include <charconv>
#include <cstring>

#include "src/text/number_text.h"

namespace pipeline::internal {
namespace {

constexpr uint16_t kFirstLowSurrogate = 0xdc00;

bool IsSurrogate(uint16_t unit) { return unit >= 0xd800 && unit < 0xe000; }

// The UTF-16 code unit of the \uXXXX at that place, or 0 if there is none.
uint16_t EscapedUnit(std::string_view text, size_t at) {
  if (text.size() < at + 6 || text[at] != '\\' || text[at + 1] != 'u') return 0;
  const char* digits = &text[at + 2];
  uint16_t unit = 0;  // Fewer than four digits make no surrogate.
  std::from_chars(digits, digits + 4, unit, 16);
  return unit;
}

}  // namespace

bool IsJsonNumber(std::string_view text) {
  const auto take = [&](char c) {
    const bool found = text.starts_with(c);
    if (found) text.remove_prefix(1);
    return found;
  };
  const auto take_digits = [&] {
    const size_t size = text.size();
    while (!text.empty() && IsDigit(text[0])) text.remove_prefix(1);
    return text.size() < size;
  };
  if (text == "NaN") return true;
  take('-');
  if (text == "Infinity") return true;
  if (!take('0') && !take_digits()) return false;
  if (take('.') && !take_digits()) return false;
  if (take('e') || take('E')) {
    if (!take('+')) take('-');
    if (!take_digits()) return false;
  }
  return text.empty();
}

bool ReadSmallNumbers(std::string_view text, std::vector<int64_t>& numbers) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  static_assert(std::endian::native == std::endian::little);
  numbers.clear();
  for (size_t at = 0; at < text.size();) {
    uint64_t word = 0;
    std::memcpy(&word, text.data() + at, sizeof word);
    word ^= '0' * kEachByte;
    // A carry can only spoil the bytes after the first that is no digit.
    const uint64_t others =
        ((word + 0x76 * kEachByte) | word) & 0x80 * kEachByte;
    const int digits = std::countr_zero(others) / 8;
    const bool leading_zero = (word & 0xff) == 0 && digits > 1;
    if (digits == 0 || digits == 8 || leading_zero) return false;
    // Joins the digits into pairs, fours and all eight.
    word <<= 64 - 8 * digits;
    word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
    word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
    numbers.push_back(static_cast<uint32_t>(word * 10000 + (word >> 32)));
    at += digits;
    if (at >= text.size() || text[at] != ',')
      return at < text.size() && text[at] == ']';
    // A branch, which is always guessed right, and so costs no time.
    if (++at < text.size() && text[at] == ' ') [[likely]]
      ++at;
  }
  return false;
}

size_t FindBadEscape(std::string_view token, bool& surrogates) {
  size_t at = token.find('\\');
  for (; at != std::string_view::npos; at = token.find('\\', at + 2)) {
    const std::string_view digits = token.substr(at + 2, 4);
    const bool good =
        token[at + 1] == 'u'
            ? digits.size() == 4 &&
                  digits.find_first_not_of("0123456789abcdefABCDEF") ==
                      std::string_view::npos
            : std::string_view("\"\\/bfnrt").find(token[at + 1]) !=
                  std::string_view::npos;
    if (!good) break;
    surrogates |= token[at + 1] == 'u' && (digits[0] | 0x20) == 'd' &&
                  IsSurrogate(EscapedUnit(token, at));
  }
  return at;
}

bool ReplaceLoneSurrogates(std::span<char> json) {
  constexpr std::string_view kReplacement = "\\ufffd";
  const std::string_view text(json.data(), json.size());
  bool replaced = false;
  for (size_t at = text.find('\\'); at != std::string_view::npos;
       at = text.find('\\', at + 2)) {
    const uint16_t unit = EscapedUnit(text, at);
    if (!IsSurrogate(unit)) continue;
    const uint16_t next = EscapedUnit(text, at + kReplacement.size());
    if (unit < kFirstLowSurrogate && next >= kFirstLowSurrogate &&
        IsSurrogate(next)) {
      at += kReplacement.size();
    } else {
      kReplacement.copy(&json[at], kReplacement.size());
      replaced = true;
    }
  }
  return replaced;
}

size_t FindControlInString(std::string_view text) {
  bool inside = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (inside && static_cast<unsigned char>(text[at]) < ' ') return at;
    if (text[at] == '"') inside = !inside;
    if (text[at] == '\\') ++at;
  }
  return 0;
}

}  // namespace pipeline::internal
