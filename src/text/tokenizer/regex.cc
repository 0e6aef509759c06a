#include "src/text/tokenizer/regex.h"

#define ONIG_ESCAPE_UCHAR_COLLISION
#define ONIG_ESCAPE_REGEX_T_COLLISION
#include <oniguruma.h>

#include <algorithm>
#include <array>
#include <new>
#include <string>
#include <utility>

#include "src/base/fail.h"

namespace pipeline::internal {
namespace {

// A class in brackets, with the same characters as the set.
std::string SpellOut(CharSet set) {
  const CharInfo* table = CharTable();
  std::string ranges;
  for (uint32_t code = 0; code < kCodePoints; ++code) {
    const uint32_t first = code;
    while (code < kCodePoints && IsIn(table[code].kind(), set)) ++code;
    if (code > first)
      ranges += fmt::format(R"(\x{{{:x}}}-\x{{{:x}}})", first, code - 1);
  }
  return fmt::format("[{}]", ranges);
}

// Spells out the usual properties, since Oniguruma would go by whatever version
// of Unicode it was built with.
std::string PinProperties(std::string_view pattern) {
  using enum CharClass;
  using Property = std::pair<std::string_view, CharSet>;
  static constexpr std::array<Property, 10> kProperties = {{
      {R"(\p{L})", kLetters},
      {R"(\p{Lu})", SetOf(kUpper)},
      {R"(\p{Ll})", SetOf(kLower)},
      {R"(\p{Lt})", SetOf(kTitle)},
      {R"(\p{Lm})", SetOf(kModifier)},
      {R"(\p{Lo})", SetOf(kCaseless)},
      {R"(\p{M})", SetOf(kMark)},
      {R"(\p{N})", SetOf(kNumber)},
      {R"(\p{P})", SetOf(kPunctuation)},
      {R"(\p{S})", SetOf(kSymbol)},
  }};
  std::string pinned;
  while (!pattern.empty()) {
    const auto* property = std::ranges::find_if(
        kProperties,
        [&](const Property& each) { return pattern.starts_with(each.first); });
    std::string_view taken = pattern.substr(0, pattern[0] == '\\' ? 2 : 1);
    if (property == kProperties.end()) {
      pinned += taken;
    } else {
      pinned += SpellOut(property->second);
      taken = property->first;
    }
    pattern.remove_prefix(taken.size());
  }
  return pinned;
}

std::string OnigurumaError(int code, OnigErrorInfo* info) {
  std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> text{};
  const int size = onig_error_code_to_str(text.data(), code, info);
  return {text.begin(), text.begin() + size};
}

}  // namespace

SplitRegex::SplitRegex(std::string_view pattern) {
  [[maybe_unused]] static const int kInitialized = [] {
    OnigEncoding encoding = ONIG_ENCODING_UTF8;
    return onig_initialize(&encoding, 1);
  }();
  const std::string pinned = PinProperties(pattern);
  const auto* begin = reinterpret_cast<const OnigUChar*>(pinned.data());
  OnigRegex compiled = nullptr;
  OnigErrorInfo info{};
  const int status =
      onig_new(&compiled, begin, begin + pinned.size(), ONIG_OPTION_NONE,
               ONIG_ENCODING_UTF8, ONIG_SYNTAX_ONIGURUMA, &info);
  if (status != ONIG_NORMAL) {
    FailArgument("The split pattern {} is not valid: {}.", Quote(pattern),
                 OnigurumaError(status, &info));
  }
  compiled_.reset(compiled, onig_free);
}

void SplitRegex::FindAll(std::string_view text,
                         std::vector<TextRange>& matches) const {
  if (!std::in_range<int>(text.size()))
    FailArgument("With this split pattern, a text must be under 2 GiB.");
  const auto release = [](OnigRegion* region) { onig_region_free(region, 1); };
  const std::unique_ptr<OnigRegion, decltype(release)> region(
      onig_region_new());
  if (!region) throw std::bad_alloc();
  const auto* begin = reinterpret_cast<const OnigUChar*>(text.data());
  const OnigUChar* end = begin + text.size();
  size_t last_end = SIZE_MAX;
  for (size_t at = 0; at <= text.size();) {
    const int status = onig_search(compiled_.get(), begin, end, begin + at, end,
                                   region.get(), ONIG_OPTION_NONE);
    if (status == ONIG_MISMATCH) break;
    if (status < 0) {
      FailArgument("The tokenizer's split pattern fails on this text: {}.",
                   OnigurumaError(status, nullptr));
    }
    const TextRange match = {static_cast<size_t>(region->beg[0]),
                             static_cast<size_t>(region->end[0])};
    // An empty match right after another does not count.
    if (match.begin == match.end && match.end == last_end) {
      at += at < text.size() ? DecodeChar(&text[at]).size : 1;
    } else {
      matches.push_back(match);
      at = last_end = match.end;
    }
  }
}

}  // namespace pipeline::internal
