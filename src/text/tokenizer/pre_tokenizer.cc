#include "src/text/tokenizer/pre_tokenizer.h"

#include <algorithm>
#include <initializer_list>
#include <span>
#include <utility>

namespace pipeline::internal {
namespace {

// Removes `last` from the end of `steps`, if they end so.
bool TakeLast(std::vector<SplitStep>& steps,
              std::initializer_list<SplitStep> last) {
  if (steps.size() < last.size() ||
      !std::ranges::equal(std::span(steps).last(last.size()), last)) {
    return false;
  }
  steps.resize(steps.size() - last.size());
  return true;
}

// Removes the last steps, if a WordPattern can stand for them.
std::optional<WordPattern> TakePattern(std::vector<SplitStep>& steps) {
  using enum WordPattern::Family;
  using Step = SplitStep;
  if (steps.empty()) return std::nullopt;
  const std::string regex = steps.back().pattern;
  std::optional<WordPattern> pattern = RecognizePattern(regex);
  if (!pattern) return std::nullopt;
  if (pattern->family == kDeepSeek) {
    const bool whole =
        TakeLast(steps, {{.pattern = std::string(kDeepSeekDigitsRegex)},
                         {.pattern = std::string(kDeepSeekCjkRegex)},
                         {.pattern = regex}});
    return whole ? pattern : std::nullopt;
  }
  // Since all text matches, removing what does not changes nothing.
  if (!TakeLast(steps, {{.pattern = regex}}) &&
      !TakeLast(steps, {{Step::Kind::kRegex, regex, Step::Behavior::kRemoved,
                         true}})) {
    return std::nullopt;
  }
  if (pattern->family == kGpt2 && TakeLast(steps, {{Step::Kind::kDigits}}))
    pattern->max_digits = 1;
  return pattern;
}

}  // namespace

Splitter::Splitter(SplitStep step) : step_(std::move(step)) {
  if (step_.kind == SplitStep::Kind::kRegex) regex_.emplace(step_.pattern);
}

std::vector<TextRange> Splitter::FindMatches(std::string_view text) const {
  std::vector<TextRange> matches;
  if (regex_) {
    regex_->FindAll(text, matches);
  } else if (step_.kind == SplitStep::Kind::kLiteral) {
    for (size_t at = 0; (at = text.find(step_.pattern, at)) != text.npos;) {
      matches.push_back({at, at + step_.pattern.size()});
      at = matches.back().end;
    }
  } else {
    const CharInfo* table = CharTable();
    for (size_t at = 0; at < text.size();) {
      const DecodedChar next = DecodeChar(&text[at]);
      if (IsIn(table[next.code].kind(), kDigits))
        matches.push_back({at, at + next.size});
      at += next.size;
    }
  }
  return matches;
}

std::vector<TextRange> Splitter::Split(std::string_view text) const {
  using enum SplitStep::Behavior;
  std::vector<TextRange> pieces;
  bool after_match = false;
  const auto add = [&](TextRange part, bool matched) {
    const bool is_match = matched != step_.invert;
    const SplitStep::Behavior behavior = step_.behavior;
    const bool joins =
        (behavior == kContiguous && is_match == after_match) ||
        (behavior == kMergedWithPrevious && is_match && !after_match) ||
        (behavior == kMergedWithNext && !is_match && after_match);
    after_match = is_match;
    if (joins && !pieces.empty()) {
      pieces.back().end = part.end;
    } else if (behavior != kRemoved || !is_match) {
      pieces.push_back(part);
    }
  };
  size_t at = 0;
  for (const TextRange match : FindMatches(text)) {
    if (at < match.begin) add({at, match.begin}, false);
    add(match, true);
    at = match.end;
  }
  if (at < text.size()) add({at, text.size()}, false);
  std::erase_if(pieces, [](TextRange each) { return each.begin == each.end; });
  return pieces;
}

PreTokenizer::PreTokenizer(std::vector<SplitStep> steps)
    : pattern(TakePattern(steps)) {
  for (SplitStep& step : steps) splitters.emplace_back(std::move(step));
}

}  // namespace pipeline::internal
