#include "src/stages/order/read_step.h"

#include <charconv>
#include <cmath>
#include <string>
#include <vector>

namespace pipeline::internal {
namespace {

std::vector<std::string> SplitAt(std::string_view text, std::string_view gap) {
  std::vector<std::string> parts;
  for (size_t end = 0; end != std::string_view::npos;) {
    end = text.find(gap);
    parts.emplace_back(text.substr(0, end));
    if (end != std::string_view::npos) text.remove_prefix(end + gap.size());
  }
  return parts;
}

// Reads "weights=[1, 2], OPTIONS" and perhaps ", names=['a', 'b']".
bool ParseMix(std::string_view text, SavedStep& mix) {
  constexpr std::string_view kWeights = "weights=[";
  constexpr std::string_view kNames = ", names=['";
  const size_t end = text.find(']');
  if (!text.starts_with(kWeights) || end == std::string_view::npos)
    return false;
  double sum = 0;
  for (const std::string& part :
       SplitAt(text.substr(kWeights.size(), end - kWeights.size()), ", ")) {
    double& weight = mix.weights.emplace_back(-1);
    std::from_chars(part.data(), part.data() + part.size(), weight);
    if (weight < 0) return false;
    sum += weight;
  }
  if (!std::isfinite(sum) || sum == 0) return false;
  text.remove_prefix(end);
  mix.options = text.substr(0, text.find(kNames));
  if (mix.options.size() == text.size()) return true;
  text.remove_prefix(mix.options.size() + kNames.size());
  mix.names = SplitAt(text.substr(0, text.rfind("']")), "', '");
  return mix.names.size() == mix.weights.size();
}

}  // namespace

std::optional<SavedStep> ReadSavedStep(std::string_view type,
                                       std::string_view arguments) {
  SavedStep step;
  if (type == "Concatenate") {
    std::from_chars(arguments.data(), arguments.data() + arguments.size(),
                    step.count);
  } else if (type == "Mix") {
    if (!ParseMix(arguments, step)) return std::nullopt;
    step.count = step.weights.size();
  } else if (type.starts_with("Read") || type.starts_with("From")) {
    step.count = 0;
  }
  return step;
}

}  // namespace pipeline::internal
