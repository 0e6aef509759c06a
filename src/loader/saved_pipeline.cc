#include "src/loader/saved_pipeline.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

namespace pipeline::internal {
namespace {

// One op of a pipeline. Its inputs are earlier entries of the same list.
struct StepNode : SavedStep {
  std::string text{};
  size_t first = 0;  // The earliest entry upstream of it, which is a source.
  std::vector<size_t> inputs{};
  size_t mix_index = 0;  // How many mixes come before it.

  bool is_mix() const { return !weights.empty(); }
  bool is_fork() const { return is_mix() || inputs.size() != 1; }
};
using StepTree = std::vector<StepNode>;

std::string_view TypeIn(std::string_view step) {
  return step.substr(0, step.find('('));
}

// `is_source` tells of the types that the present pipeline has.
std::optional<StepTree> ParseSteps(
    const MixingOp& any_mix, const std::vector<std::string>& steps,
    const std::vector<std::string>& long_mixes,
    const std::map<std::string, bool, std::less<>>& is_source) {
  StepTree tree;
  std::vector<size_t> unused;  // The entries that feed none so far.
  auto long_mix = long_mixes.begin();
  size_t mixes = 0;
  for (const std::string& step : steps) {
    const std::string_view type = TypeIn(step);
    if (step.size() < type.size() + 2) return std::nullopt;
    std::string_view arguments = step;
    arguments =
        arguments.substr(type.size() + 1, step.size() - type.size() - 2);
    if (type == any_mix.info().type && IsShortened(step)) {
      if (long_mix == long_mixes.end()) return std::nullopt;
      arguments = *long_mix++;
    }
    std::optional<SavedStep> read = any_mix.ReadStep(type, arguments);
    if (!read) return std::nullopt;
    StepNode node = {*std::move(read), step, tree.size(), {}, mixes};
    mixes += node.is_mix() ? 1 : 0;
    size_t count = node.count;
    if (const auto known = is_source.find(type);
        known != is_source.end() && count <= 1)
      count = known->second ? 0 : 1;
    if (count > unused.size()) return std::nullopt;
    node.inputs.assign(unused.end() - static_cast<ptrdiff_t>(count),
                       unused.end());
    if (count > 0) node.first = tree[node.inputs[0]].first;
    unused.resize(unused.size() - count);
    unused.push_back(tree.size());
    tree.push_back(std::move(node));
  }
  if (unused.size() != 1) return std::nullopt;
  return tree;
}

// The entries from `last` up to the nearest fork, with that fork first.
std::vector<size_t> ChainTo(const StepTree& tree, size_t last) {
  std::vector<size_t> chain = {last};
  while (!tree[chain.back()].is_fork())
    chain.push_back(tree[chain.back()].inputs[0]);
  std::ranges::reverse(chain);
  return chain;
}

// For the text of each of a mix's inputs: the inputs that have it.
std::map<std::string, std::vector<size_t>> InputsByText(const StepTree& tree,
                                                        const StepNode& mix) {
  std::map<std::string, std::vector<size_t>> inputs;
  for (size_t i = 0; i < mix.inputs.size(); ++i) {
    std::string text;
    for (size_t at = tree[mix.inputs[i]].first; at <= mix.inputs[i]; ++at)
      text += tree[at].text + '\n';
    inputs[text].push_back(i);
  }
  return inputs;
}

class StepMatcher {
 public:
  StepMatcher(StepTree saved, StepTree own, const std::vector<const Op*>& ops)
      : saved_(std::move(saved)), own_(std::move(own)), ops_(&ops) {}

  PipelineMatch Run() {
    PipelineMatch match;
    Match(saved_.size() - 1, own_.size() - 1, match);
    return match;
  }

 private:
  // The methods take the index of a saved entry and of an own one. They add to
  // `match`, and return false once it has a mismatch.
  bool Match(size_t was, size_t is, PipelineMatch& match) const {
    const std::vector<size_t> old = ChainTo(saved_, was);
    const std::vector<size_t> now = ChainTo(own_, is);
    if (!MatchForks(old[0], now[0], match)) return false;
    for (size_t i = 1; i < std::max(old.size(), now.size()); ++i) {
      const bool had = i < old.size();
      const bool has = i < now.size();
      if (had && has && saved_[old[i]].text == own_[now[i]].text) continue;
      StepMismatch mismatch = {had ? old[i] : was + 1};
      if (had) mismatch.was = saved_[old[i]].text;
      if (has) mismatch.is = own_[now[i]].text;
      match.mismatch = std::move(mismatch);
      return false;
    }
    return true;
  }

  bool Differ(size_t was, size_t is, PipelineMatch& match,
              std::string advice = "") const {
    match.mismatch = {was, saved_[was].text, own_[is].text, (*ops_)[is],
                      std::move(advice)};
    return false;
  }

  bool MatchForks(size_t was, size_t is, PipelineMatch& match) const {
    const StepNode& old = saved_[was];
    const StepNode& now = own_[is];
    if (old.is_mix() && now.is_mix() && old.options == now.options)
      return MatchMixes(was, is, match);
    if (old.text != now.text || old.inputs.size() != now.inputs.size())
      return Differ(was, is, match);
    if (now.inputs.empty()) match.sources.insert((*ops_)[is]);
    for (size_t i = 0; i < now.inputs.size(); ++i) {
      if (!Match(old.inputs[i], now.inputs[i], match)) return false;
    }
    return true;
  }

  bool MatchMixes(size_t was, size_t is, PipelineMatch& match) const {
    const StepNode& old = saved_[was];
    const StepNode& now = own_[is];
    if (old.names.empty() != now.names.empty())
      return Differ(was, is, match,
                    " The inputs need names in both or neither.");
    MatchedMix mix = {.op = static_cast<const MixingOp*>((*ops_)[is]),
                      .saved_index = old.mix_index,
                      .saved_weights = old.weights,
                      .sources = std::vector(now.inputs.size(), kNoInput)};
    if (!old.names.empty()) {
      PairByName(old, now, mix.sources);
    } else if (!PairBySteps(old, now, mix.sources)) {
      return Differ(was, is, match,
                    " Some inputs have the same steps, so it is not clear "
                    "which are new or gone. Add inputs at the end, and give a "
                    "weight of 0 to one that is not wanted.");
    }
    if (std::ranges::count(mix.sources, kNoInput) == std::ssize(mix.sources)) {
      return Match(old.inputs[0], now.inputs[0], match) &&
             Differ(was, is, match, " None of its inputs is left.");
    }
    mix.other_inputs = old.inputs.size() != now.inputs.size();
    for (size_t i = 0; i < now.inputs.size(); ++i) {
      const int64_t source = mix.sources[i];
      mix.other_inputs |= std::cmp_not_equal(source, i);
      if (source != kNoInput &&
          !Match(old.inputs[source], now.inputs[i], match))
        return false;
    }
    mix.other_weights = !mix.other_inputs && old.weights != now.weights;
    match.mixes.push_back(std::move(mix));
    return true;
  }

  static void PairByName(const StepNode& old, const StepNode& now,
                         std::vector<int64_t>& sources) {
    std::map<std::string_view, int64_t> places;
    for (int64_t i = 0; i < std::ssize(old.names); ++i)
      places[old.names[i]] = i;
    for (size_t i = 0; i < now.names.size(); ++i) {
      if (const auto found = places.find(now.names[i]); found != places.end())
        sources[i] = found->second;
    }
  }

  // False if inputs that look alike make that ambiguous.
  bool PairBySteps(const StepNode& old, const StepNode& now,
                   std::vector<int64_t>& sources) const {
    const auto own_inputs = InputsByText(own_, now);
    std::vector<size_t> left;
    bool alike = false;
    bool in_place = true;
    for (const auto& [text, olds] : InputsByText(saved_, old)) {
      const auto found = own_inputs.find(text);
      if (found == own_inputs.end()) {
        left.insert(left.end(), olds.begin(), olds.end());
        continue;
      }
      const std::vector<size_t>& nows = found->second;
      if (nows.size() < olds.size()) return false;
      alike |= nows.size() > olds.size();
      for (size_t i = 0; i < olds.size(); ++i) {
        sources[nows[i]] = static_cast<int64_t>(olds[i]);
        in_place &= nows[i] == olds[i];
      }
    }
    if (alike && !(in_place && left.empty())) return false;
    // An input that is left may be a mix that has itself changed. Or it may
    // read the same data through other stages. Then it is paired too, and so
    // refused, since to call it new would repeat its records.
    std::ranges::sort(left);
    for (const size_t place : left) {
      const size_t was = old.inputs[place];
      for (size_t i = 0; i < now.inputs.size(); ++i) {
        if (sources[i] != kNoInput || !ShareASource(was, now.inputs[i]))
          continue;
        sources[i] = static_cast<int64_t>(place);
        break;
      }
    }
    return true;
  }

  bool ShareASource(size_t was, size_t is) const {
    for (size_t old = saved_[was].first; old <= was; ++old) {
      if (!saved_[old].inputs.empty()) continue;
      for (size_t now = own_[is].first; now <= is; ++now) {
        if (saved_[old].text == own_[now].text) return true;
      }
    }
    return false;
  }

  StepTree saved_;
  StepTree own_;
  const std::vector<const Op*>* ops_;
};

}  // namespace

bool IsShortened(const std::string& step) {
  constexpr size_t kEnding = 21;  // "... ", a hash and ")".
  return step.size() > kEnding &&
         step.compare(step.size() - kEnding, 4, "... ") == 0 &&
         !step.ends_with("')") && !step.ends_with("])");
}

std::optional<PipelineMatch> MatchPipelines(
    const std::vector<std::string>& saved,
    const std::vector<std::string>& long_mixes,
    const std::vector<std::string>& own, const std::vector<const Op*>& ops) {
  std::map<std::string, bool, std::less<>> is_source;
  std::vector<std::string> own_long_mixes;
  const MixingOp* any_mix = nullptr;
  for (size_t i = 0; i < ops.size(); ++i) {
    is_source[ops[i]->info().type] = ops[i]->inputs().empty();
    if (!IsMix(*ops[i])) continue;
    any_mix = static_cast<const MixingOp*>(ops[i]);
    if (IsShortened(own[i])) own_long_mixes.push_back(any_mix->Arguments());
  }
  if (any_mix == nullptr) return std::nullopt;
  std::optional<StepTree> was =
      ParseSteps(*any_mix, saved, long_mixes, is_source);
  std::optional<StepTree> is =
      ParseSteps(*any_mix, own, own_long_mixes, is_source);
  if (!was || !is) return std::nullopt;
  return StepMatcher(*std::move(was), *std::move(is), ops).Run();
}

}  // namespace pipeline::internal
