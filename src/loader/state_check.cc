// Checks that a state is of this pipeline and this data, but for the changes
// that the user allows.

#include <algorithm>
#include <charconv>
#include <span>

#include "src/base/content_sample.h"
#include "src/base/fail.h"
#include "src/loader/saved_pipeline.h"
#include "src/loader/state.h"

namespace pipeline::internal {
namespace {

// "Name(a=8, b=1)" becomes "Name(, b=1)".
std::string WithoutFirstArgument(std::string step) {
  const size_t begin = step.find('(') + 1;
  return step.erase(begin, step.find_first_of(",)", begin) - begin);
}

// Removes the Loader's own step from the end, and returns its `steps`.
std::optional<int64_t> TakeLoaderStep(std::vector<std::string>& steps) {
  constexpr std::string_view kStart = "Loader(steps=";
  if (steps.empty() || !steps.back().starts_with(kStart)) return std::nullopt;
  const std::string& step = steps.back();
  int64_t count = 0;
  std::from_chars(step.data() + kStart.size(), step.data() + step.size(),
                  count);
  if (count <= 0) FailState("its steps are impossible");
  steps.pop_back();
  return count;
}

// If only the size of the last batch differs, makes it the same.
bool AdoptBatchSize(const std::vector<const Op*>& ops,
                    const std::vector<std::string>& own,
                    std::vector<std::string>& saved) {
  size_t batch = ops.size() - 1;
  while (ops[batch]->inputs().size() == 1 &&
         !ops[batch]->traits().resume.counts_rows)
    --batch;
  const size_t from_end = ops.size() - batch;
  if (!ops[batch]->traits().resume.resizable || from_end > saved.size())
    return false;
  std::string& was = saved[saved.size() - from_end];
  if (was == own[batch] ||
      WithoutFirstArgument(was) != WithoutFirstArgument(own[batch]))
    return false;
  was = own[batch];
  return true;
}

// The lists must differ.
StepMismatch FirstMismatch(const std::vector<std::string>& saved,
                           const std::vector<std::string>& own,
                           const std::vector<const Op*>& ops) {
  const auto [was, is] = std::ranges::mismatch(saved, own);
  StepMismatch mismatch = {static_cast<size_t>(was - saved.begin())};
  if (was != saved.end()) mismatch.was = *was;
  if (is != own.end()) mismatch.is = *is;
  if (mismatch.saved < ops.size()) mismatch.op = ops[mismatch.saved];
  return mismatch;
}

// The commit on the Hub that a step was pinned to, unless `other` is too.
std::string_view CommitOnlyIn(std::string_view step, std::string_view other) {
  constexpr std::string_view kKey = "revision=";
  constexpr size_t kDigits = 40;
  for (size_t at = step.find(kKey); at < step.size(); at = step.find(kKey)) {
    step.remove_prefix(at + kKey.size());
    const std::string_view commit = step.substr(0, kDigits);
    if (step.find_first_not_of("0123456789abcdef") == kDigits &&
        other.find(commit) == std::string_view::npos)
      return commit;
  }
  return {};
}

// Empty unless the step read another commit on the Hub when it was saved.
std::string AdviceToPin(const StepMismatch& mismatch) {
  if (!mismatch.was || !mismatch.is) return "";
  const std::string_view was = CommitOnlyIn(*mismatch.was, *mismatch.is);
  const std::string_view is = CommitOnlyIn(*mismatch.is, *mismatch.was);
  if (was.empty() || is.empty()) return "";
  return fmt::format(
      " The state was saved at another revision on the Hub. To go on with that "
      "one, write @{0} after the repository's name, as in "
      "hf://datasets/OWNER/NAME@{0}/PATH.",
      was);
}

[[noreturn]] void FailMismatch(const StepMismatch& mismatch) {
  const bool source = mismatch.op != nullptr && mismatch.op->inputs().empty();
  Fail(Code::kFailedPrecondition,
       "The state is of {}: step {} was {}, but here is {}.{}{}",
       source ? "other data" : "another pipeline", mismatch.saved + 1,
       mismatch.was ? Quote(*mismatch.was) : "absent",
       mismatch.is ? Quote(*mismatch.is) : "absent", AdviceToPin(mismatch),
       mismatch.advice);
}

// Without `steps`, a continuous op ends after one pass, which the saved run may
// have left far behind. A mix that ends early then also has another position.
bool CanAddOrDropSteps(const Op& last, bool adds) {
  const auto ends_early = [](const OpTraits& op) {
    return op.passes.ends_early;
  };
  return !last.traits().passes.continuous ||
         (adds && last.FindInLineage(ends_early) == nullptr);
}

// Empty if all that is needed is allowed.
std::string AdviceToAllow(const Allow& needed, const Allow& allowed) {
  std::vector<std::string> names;
  bool lacks = false;
  for (const auto& [name, member] :
       {std::pair("weights", &Allow::weights),
        std::pair("inputs", &Allow::inputs), std::pair("steps", &Allow::steps),
        std::pair("batch", &Allow::batch)}) {
    if (!(needed.*member)) continue;
    names.emplace_back(name);
    lacks = lacks || !(allowed.*member);
  }
  if (!lacks) return "";
  return fmt::format(
      " To go on with the change, load it with allow=[{}] (in C++, {{{}}}).{}",
      Join(names, Quote),
      Join(names,
           [](const std::string& name) { return "." + name + " = true"; }),
      needed.inputs ? " A mix's inputs that are new or have other files then "
                      "start from their beginning."
                    : "");
}

}  // namespace

StateCodec::Changes StateCodec::CheckPipeline(SavedSteps run,
                                              const Allow& allowed) const {
  std::vector<const Op*> ops = ops_;
  std::vector<std::string> own = pipeline_;
  std::vector<std::string>& saved = run.steps;
  if (run.world <= 1) {  // A shard made no difference, wherever it was.
    std::erase(saved, shard_step_);
    std::erase(own, shard_step_);
    std::erase_if(ops, IsShard);
  }
  if (run.version == 1) UpgradeSteps(ops, saved);
  const std::vector<std::string> all_saved = saved;
  const std::vector<std::string> all_own = own;

  Changes changes = {.steps = TakeLoaderStep(saved)};
  TakeLoaderStep(own);
  changes.batch_size = AdoptBatchSize(ops, own, saved);
  const bool other_world = run.world > 0 && run.world != shard().world;
  Allow needed = {.steps = changes.steps != steps_,
                  .batch = changes.batch_size && !other_world};

  const bool follows_mixes = run.version > 1 && !mixes_.empty();
  if (follows_mixes)
    changes.match = MatchPipelines(saved, run.long_mixes, own, ops);
  if (changes.match) {
    if (changes.match->mismatch) FailMismatch(*changes.match->mismatch);
    for (const MatchedMix& mix : changes.match->mixes) {
      needed.weights = needed.weights || mix.other_weights;
      needed.inputs = needed.inputs || mix.other_inputs;
    }
  } else if (saved != own) {
    StepMismatch mismatch = FirstMismatch(saved, own, ops);
    if (run.version == 1 && mismatch.was && mismatch.op != nullptr)
      mismatch.advice = HowToContinue(*mismatch.was, *mismatch.op);
    if (!mixes_.empty() && (allowed.weights || allowed.inputs)) {
      mismatch.advice +=
          " To change a mix, first load the state into the pipeline that saved "
          "it, and save it again.";
    }
    FailMismatch(mismatch);
  }

  std::string advice = AdviceToAllow(needed, allowed);
  if (changes.steps.has_value() != steps_.has_value() &&
      !CanAddOrDropSteps(*ops.back(), steps_.has_value())) {
    advice = " With this mix, both runs need steps, or neither.";
  }
  if (advice.empty()) return changes;
  StepMismatch mismatch = FirstMismatch(all_saved, all_own, ops);
  mismatch.advice = std::move(advice);
  FailMismatch(mismatch);
}

void StateCodec::CheckContents(const std::vector<int64_t>& saved,
                               const Changes& changes) const {
  const bool moved =
      changes.match &&
      std::ranges::any_of(changes.match->mixes, &MatchedMix::other_inputs);
  const auto agree = [](int64_t was, int64_t is) {
    return !IsOtherContent(was, is);
  };
  size_t count = 0;
  for (const Op* op : ops_) count += op->traits().source.content_sample.size();
  if (!moved && saved.size() != count) FailState("it samples other files");
  std::span rest(saved);
  for (const Op* op : ops_) {
    const std::vector<int64_t>& own = op->traits().source.content_sample;
    if (own.empty() || (moved && !changes.match->sources.contains(op)))
      continue;
    // A state does not say how many samples a removed input had. So after a
    // change of inputs, those of a source may be anywhere.
    const std::span where = moved ? rest : rest.first(own.size());
    if (!moved) rest = rest.subspan(own.size());
    if (std::search(where.begin(), where.end(), own.begin(), own.end(),
                    agree) != where.end())
      continue;
    Fail(Code::kFailedPrecondition,
         "The state is of other data: {} had the same name and size, but other "
         "contents.",
         op->DataName());
  }
}

}  // namespace pipeline::internal
