#include "src/readers/json_syntax.h"

#include "src/readers/number_text.h"

namespace pipeline::internal {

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

size_t FindBadEscape(std::string_view token) {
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
  }
  return at;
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
