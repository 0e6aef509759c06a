#include "src/text/tokenizer/added_tokens.h"

#include <algorithm>
#include <span>
#include <utility>

namespace pipeline::internal {
namespace {

size_t BytePair(char first, char second) {
  return static_cast<uint8_t>(first) | static_cast<uint8_t>(second) << 8;
}

CharInfo InfoAt(std::string_view text, size_t at) {
  return CharTable()[DecodeChar(&text[at]).code];
}

bool TouchesWord(std::string_view text, TextRange range) {
  return (range.begin > 0 &&
          InfoAt(text, PreviousChar(text, range.begin)).Has(CharInfo::kWord)) ||
         (range.end < text.size() &&
          InfoAt(text, range.end).Has(CharInfo::kWord));
}

}  // namespace

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens)
    : tokens_(std::move(tokens)) {
  std::ranges::stable_sort(tokens_, {}, &AddedToken::content);
  for (const AddedToken& token : tokens_) {
    const std::string& text = token.content;
    if (!first_bytes_.ends_with(text[0])) first_bytes_ += text[0];
    if (text.size() > 1) first_pairs_.set(BytePair(text[0], text[1]));
    for (int any = 0; text.size() == 1 && any < 256; ++any)
      first_pairs_.set(BytePair(text[0], static_cast<char>(any)));
  }
}

size_t AddedTokenFinder::NextCandidate(std::string_view text, size_t at) const {
  if (first_bytes_.empty()) return text.size();
  if (first_bytes_.size() == 1) return text.find(first_bytes_[0], at);
  while (at + 1 < text.size() &&
         !first_pairs_[BytePair(text[at], text[at + 1])])
    ++at;
  return at;
}

const AddedToken* AddedTokenFinder::LongestPrefixOf(
    std::string_view text) const {
  if (text.size() > 1 && !first_pairs_[BytePair(text[0], text[1])])
    return nullptr;
  const AddedToken* longest = nullptr;
  std::span<const AddedToken> left = tokens_;  // They agree with `i` bytes.
  for (size_t i = 0; i < text.size() && !left.empty(); ++i) {
    const auto byte = [i](const AddedToken& token) {
      return i < token.content.size() ? static_cast<uint8_t>(token.content[i])
                                      : -1;
    };
    const int next = static_cast<uint8_t>(text[i]);
    left = {std::ranges::lower_bound(left, next, {}, byte),
            std::ranges::upper_bound(left, next, {}, byte)};
    if (!left.empty() && left[0].content.size() == i + 1) longest = left.data();
  }
  return longest;
}

std::optional<AddedTokenFinder::Match> AddedTokenFinder::Next(
    std::string_view text, size_t& at, bool skips_special) const {
  const size_t from = at;
  while ((at = NextCandidate(text, at)) < text.size()) {
    const AddedToken* token = LongestPrefixOf(text.substr(at));
    if (token == nullptr) {
      ++at;
      continue;
    }
    TextRange range = {at, at + token->content.size()};
    at = range.end;
    if (skips_special && token->special) continue;
    if (token->single_word && TouchesWord(text, range)) continue;
    const auto is_space = [text](size_t place) {
      return IsIn(InfoAt(text, place).kind(), kWhitespace);
    };
    while (token->lstrip && range.begin > from &&
           is_space(PreviousChar(text, range.begin))) {
      range.begin = PreviousChar(text, range.begin);
    }
    while (token->rstrip && range.end < text.size() && is_space(range.end))
      range.end += DecodeChar(&text[range.end]).size;
    return Match{range, token->id};
  }
  return std::nullopt;
}

}  // namespace pipeline::internal
