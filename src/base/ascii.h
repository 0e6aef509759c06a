// ASCII letters and white space, whatever the host program's locale.

#ifndef PIPELINE_BASE_ASCII_H_
#define PIPELINE_BASE_ASCII_H_

#include <algorithm>
#include <string>
#include <string_view>

namespace pipeline::internal {

inline constexpr std::string_view kWhiteSpace = " \t\r\n";

constexpr char LowerAscii(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

constexpr bool IsAsciiAlnum(char c) {
  return (LowerAscii(c) >= 'a' && LowerAscii(c) <= 'z') ||
         (c >= '0' && c <= '9');
}

inline std::string Lowered(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = LowerAscii(c);
  return lower;
}

// Lowered(text) == lower, with no allocation.
inline bool EqualsLowered(std::string_view text, std::string_view lower) {
  return std::equal(text.begin(), text.end(), lower.begin(), lower.end(),
                    [](char a, char b) { return LowerAscii(a) == b; });
}

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_ASCII_H_
