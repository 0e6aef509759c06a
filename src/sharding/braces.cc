#include "src/sharding/braces.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "src/base/parse.h"

namespace pipeline::internal {
namespace {

// The first `wanted` in `text` that is not within braces.
size_t FindOutsideBraces(std::string_view text, char wanted) {
  size_t depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == wanted && depth == 0) return at;
    if (text[at] == '{') ++depth;
    if (text[at] == '}' && depth > 0) --depth;
  }
  return std::string_view::npos;
}

}  // namespace

std::optional<int32_t> ParseCount(std::string_view digits) {
  const std::optional<int64_t> count = ParseDigits(digits);
  if (!count || *count > INT32_MAX) return std::nullopt;
  return static_cast<int32_t>(*count);
}

std::optional<Braces> Braces::Parse(std::string_view spec, size_t from) {
  for (size_t open = spec.find('{', from); open != spec.npos;
       open = spec.find('{', open + 1)) {
    const std::string_view rest = spec.substr(open + 1);
    const size_t close = FindOutsideBraces(rest, '}');
    if (close == rest.npos) continue;
    Braces braces;
    braces.before_ = spec.substr(0, open);
    braces.after_ = rest.substr(close + 1);
    const std::string_view inside = rest.substr(0, close);
    if (braces.ReadRange(inside) || braces.ReadChoices(inside)) return braces;
  }
  return std::nullopt;
}

bool Braces::ReadRange(std::string_view inside) {
  const size_t dots = inside.find("..");
  if (dots == inside.npos) return false;
  const std::string_view low = inside.substr(0, dots);
  const std::string_view high = inside.substr(dots + 2);
  const std::optional<int32_t> first = ParseCount(low);
  const std::optional<int32_t> last = ParseCount(high);
  if (!first || !last) return false;
  first_ = *first;
  last_ = *last;
  // A leading zero on either end fixes the width.
  const auto padded = [](std::string_view number) {
    return number.size() > 1 && number[0] == '0';
  };
  if (padded(low) || padded(high)) width_ = std::max(low.size(), high.size());
  return true;
}

bool Braces::ReadChoices(std::string_view inside) {
  for (size_t comma = 0;
       (comma = FindOutsideBraces(inside, ',')) != inside.npos;
       inside.remove_prefix(comma + 1))
    choices_.push_back(inside.substr(0, comma));
  if (choices_.empty()) return false;
  choices_.push_back(inside);
  return true;
}

int64_t Braces::count() const {
  return choices_.empty() ? std::abs(int64_t{last_} - first_) + 1
                          : std::ssize(choices_);
}

std::string Braces::Name(int64_t index) const {
  if (!choices_.empty())
    return fmt::format("{}{}{}", before_, choices_[index], after_);
  return fmt::format("{}{:0{}}{}", before_,
                     first_ + (first_ <= last_ ? index : -index), width_,
                     after_);
}

}  // namespace pipeline::internal
