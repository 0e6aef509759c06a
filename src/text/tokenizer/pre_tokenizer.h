// The steps that cut a text into words, each of which works on the pieces that
// the one before has made.

#ifndef PIPELINE_TEXT_TOKENIZER_PRE_TOKENIZER_H_
#define PIPELINE_TEXT_TOKENIZER_PRE_TOKENIZER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/text/tokenizer/regex.h"
#include "src/text/tokenizer/word_pattern.h"

namespace pipeline::internal {

// As a tokenizer.json gives it.
struct SplitStep {
  enum class Kind : uint8_t {
    kRegex,
    kLiteral,
    kDigits,       // It matches each digit.
    kPrefixSpace,  // It cuts nothing, but makes each piece begin with a space.
  };
  // What becomes of a match.
  enum class Behavior : uint8_t {
    kIsolated,
    kRemoved,
    kMergedWithPrevious,
    kMergedWithNext,
    kContiguous,
  };

  bool operator==(const SplitStep&) const = default;

  Kind kind = Kind::kRegex;
  std::string pattern{};
  Behavior behavior = Behavior::kIsolated;
  bool invert = false;
};

// Runs a SplitStep. Thread-safe.
class Splitter {
 public:
  explicit Splitter(SplitStep step);

  bool adds_space() const {
    return step_.kind == SplitStep::Kind::kPrefixSpace;
  }
  // The pieces, none of which is empty.
  std::vector<TextRange> Split(std::string_view text) const;

 private:
  std::vector<TextRange> FindMatches(std::string_view text) const;

  SplitStep step_;
  std::optional<SplitRegex> regex_;
};

struct PreTokenizer {
  explicit PreTokenizer(std::vector<SplitStep> steps);

  std::vector<Splitter> splitters;
  // It stands for the last steps, if they are well known.
  std::optional<WordPattern> pattern;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_TOKENIZER_PRE_TOKENIZER_H_
