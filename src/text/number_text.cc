#include "src/text/number_text.h"

#include <algorithm>
#include <array>
#include <limits>

namespace pipeline::internal {
namespace {

// The size of the mark between thousands that `text` begins with, or 0.
size_t GroupMarkSize(std::string_view text, char thousands) {
  if (thousands != 0 && text.starts_with(thousands)) return 1;
  if (text.starts_with("\u00a0")) return 2;
  return text.starts_with("\u202f") ? 3 : 0;
}

size_t LeadingDigits(std::string_view text) {
  return std::ranges::find_if_not(text, IsDigit) - text.begin();
}

// The first two bytes of U+FF00 to U+FF3F, which are the full-width forms of
// ASCII from the space on.
constexpr std::string_view kFullWidth = "\xef\xbc";

// With ASCII for each full-width digit, sign, comma and point.
std::string Narrowed(std::string_view text) {
  std::string narrow;
  while (!text.empty()) {
    const bool wide = text.size() > 2 && text.starts_with(kFullWidth) &&
                      text[2] >= '\x8b' && text[2] <= '\x99';
    narrow += wide ? static_cast<char>(' ' + (text[2] & 0x3f)) : text[0];
    text.remove_prefix(wide ? 3 : 1);
  }
  return narrow;
}

bool WriteWithoutMarks(std::string_view text, NumberStyle style,
                       std::string& plain) {
  plain.clear();
  const auto move = [&](size_t count) {
    plain += text.substr(0, count);
    text.remove_prefix(count);
  };
  if (text.starts_with(kMinusSign)) {
    text.remove_prefix(kMinusSign.size());
    plain += '-';
  } else if (text.starts_with('-') || text.starts_with('+')) {
    move(1);
  }
  const size_t first = LeadingDigits(text);
  const bool may_group = first >= 1 && first <= 3 && text[0] != '0';
  move(first);
  while (const size_t mark = GroupMarkSize(text, style.thousands)) {
    text.remove_prefix(mark);
    if (!may_group || LeadingDigits(text) != 3) return false;
    move(3);
  }
  if (text.starts_with(style.decimal)) {
    text.remove_prefix(1);
    plain += '.';
  }
  plain += text;
  return text.find('.') == std::string_view::npos;
}

template <typename T>
bool ParseUnsignedFloat(std::string_view text, T& number) {
  const bool hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  if (hexadecimal) text.remove_prefix(2);
  if (text.starts_with('-')) return false;
  const char* end = text.data() + text.size();
  const auto format =
      hexadecimal ? std::chars_format::hex : std::chars_format::general;
  const auto result = std::from_chars(text.data(), end, number, format);
  if (result.ptr != end) return false;
  if (result.ec != std::errc::result_out_of_range) {
    return result.ec == std::errc();
  }
  long double wide = 0;
  const bool known =
      std::from_chars(text.data(), end, wide, format).ec == std::errc();
  const bool tiny = known ? wide < 1 : text.find('-') != std::string_view::npos;
  number = tiny ? 0 : std::numeric_limits<T>::infinity();
  return true;
}

}  // namespace

template <typename T>
bool ParseUnusualNumber(std::string_view text, T& number) {
  if constexpr (std::is_integral_v<T>) {
    if (text.size() < 2 || text[0] != '+' || !IsDigit(text[1])) return false;
    const char* end = text.data() + text.size();
    const auto result = std::from_chars(text.data() + 1, end, number);
    return result.ec == std::errc() && result.ptr == end;
  } else {
    const bool negative = text.starts_with('-');
    if (negative || text.starts_with('+')) text.remove_prefix(1);
    if (!ParseUnsignedFloat(text, number)) return false;
    if (negative) number = -number;
    return true;
  }
}

template bool ParseUnusualNumber(std::string_view, int64_t&);
template bool ParseUnusualNumber(std::string_view, uint64_t&);
template bool ParseUnusualNumber(std::string_view, float&);
template bool ParseUnusualNumber(std::string_view, double&);

std::optional<bool> ParseBool(std::string_view text) {
  if (text == "true" || text == "True" || text == "TRUE") return true;
  if (text == "false" || text == "False" || text == "FALSE") return false;
  return std::nullopt;
}

bool StandsForNoNumber(std::string_view text) {
  static constexpr std::array<std::string_view, 11> kUsual = {
      "NA",   "N/A",  "n/a",  "na",  "#N/A", "<NA>",
      "NULL", "null", "None", "\\N", "?"};
  return text.empty() || std::ranges::find(kUsual, text) != kUsual.end();
}

bool IsSpoiledNumber(std::string_view text) {
  static constexpr std::array<std::string_view, 9> kUsual = {
      "-", "--", ".", "..", "\u2013", "\u2014", "#N/A", "#NV", "#NA"};
  if (std::ranges::find(kUsual, text) != kUsual.end()) return true;
  // Excel translates its errors, but keeps their first and last characters.
  if (text.starts_with('#')) {
    return text.ends_with('!') || text.ends_with('?') || text.ends_with("##");
  }
  if (text.starts_with("Err:")) return true;  // LibreOffice.
  if (text.starts_with('(') && text.ends_with(')')) {
    return IsNumberInSomeStyle(text.substr(1, text.size() - 2));
  }
  return text.ends_with('-') &&
         IsNumberInSomeStyle(text.substr(0, text.size() - 1));
}

std::optional<std::string_view> NumberStyle::Plain(std::string_view text,
                                                   std::string& scratch) const {
  std::string narrow;
  if (text.find(kFullWidth) != std::string_view::npos) {
    narrow = Narrowed(text);
    text = narrow;
  }
  if (decimal != 0) {
    if (!WriteWithoutMarks(text, *this, scratch)) return std::nullopt;
    return scratch;
  }
  if (text.find_first_of(".,") == std::string_view::npos) {
    return kPointStyle.Plain(text, scratch);
  }
  const bool point = kPointStyle.Reads(text);
  if (point == kCommaStyle.Reads(text)) return std::nullopt;
  return (point ? kPointStyle : kCommaStyle).Plain(text, scratch);
}

bool NumberStyle::Reads(std::string_view text) const {
  constexpr size_t kLongest = 400;  // The largest double, written out.
  if (text.size() > kLongest) return false;
  std::string scratch;
  const std::optional<std::string_view> plain = Plain(text, scratch);
  double number = 0;
  return plain && plain->find_first_of("xX") == std::string_view::npos &&
         ParseNumber(*plain, number);
}

bool IsWideInteger(std::string_view text) {
  constexpr std::string_view kLastExact = "9007199254740992";
  if (text.starts_with('-')) text.remove_prefix(1);
  return (text.size() > kLastExact.size() ||
          (text.size() == kLastExact.size() && text > kLastExact)) &&
         std::ranges::all_of(text, IsDigit);
}

}  // namespace pipeline::internal
