// Numbers as people and programs write them.

#ifndef PIPELINE_TEXT_NUMBER_TEXT_H_
#define PIPELINE_TEXT_NUMBER_TEXT_H_

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace pipeline::internal {

inline bool IsDigit(char c) { return c >= '0' && c <= '9'; }

// As spreadsheets and statistics offices in some countries write it.
inline constexpr std::string_view kMinusSign = "\u2212";

// For ParseNumber(): a plus sign, hexadecimal floats, and floats out of range.
template <typename T>
bool ParseUnusualNumber(std::string_view text, T& number);

// False unless all of `text` is a number that an integer `T` holds, or that
// rounds to a float `T`. For int64_t, uint64_t, float and double.
template <typename T>
bool ParseNumber(std::string_view text, T& number) {
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, number);
  return (result.ec == std::errc() && result.ptr == end) ||
         ParseUnusualNumber(text, number);
}

// "true" or "false", in small letters, capitals or capitalised.
std::optional<bool> ParseBool(std::string_view text);

// "NA", "null" and the like, as programs write where a number is missing.
bool StandsForNoNumber(std::string_view text);

// What stands in a column of numbers by mistake, and is hardly ever meant as
// text: a spreadsheet's "#DIV/0!", a dash, or an accountant's "(12)" or "12-".
bool IsSpoiledNumber(std::string_view text);

// The marks in a file's numbers. No-break spaces may always group thousands,
// and digits and marks may be the full-width ones of East Asian keyboards.
struct NumberStyle {
  // 0 means a point or a comma. "1.234" is then refused, as ambiguous.
  char decimal = '.';
  char thousands = 0;

  // `text` as ParseNumber() takes it, perhaps in `scratch`. Nothing if its
  // marks stand where they cannot.
  std::optional<std::string_view> Plain(std::string_view text,
                                        std::string& scratch) const;
  // Whether `text` is a decimal number in this style.
  bool Reads(std::string_view text) const;
};

inline constexpr NumberStyle kPointStyle = {'.', ','};
inline constexpr NumberStyle kCommaStyle = {',', '.'};

inline bool IsNumberInSomeStyle(std::string_view text) {
  return kPointStyle.Reads(text) || kCommaStyle.Reads(text);
}

// Whether it is a whole number beyond 2^53, which a double may round.
bool IsWideInteger(std::string_view text);

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_NUMBER_TEXT_H_
