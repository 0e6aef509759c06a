#include "src/loader/mix_changes.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "src/base/fail.h"
#include "src/engine/resume/held_rows.h"
#include "src/engine/resume/old_rules.h"

namespace pipeline::internal {
namespace {

int64_t OldestEra(const StageState& position, int64_t oldest) {
  for (const char* key : {kEraKey, kRereadEraKey}) {
    if (position.Has(key)) oldest = std::min(oldest, position.Number(key));
  }
  for (const StageState& input : position.inputs)
    oldest = OldestEra(input, oldest);
  return oldest;
}

MixHistory DecodeMixHistory(const StageState& saved, size_t inputs) {
  MixHistory history = {saved.Counts("places", inputs),
                        saved.Counts("peers", inputs),
                        saved.Number("ordinal", INT32_MAX),
                        {}};
  const auto is_count = [](int64_t n) { return n > 0 && n <= INT32_MAX; };
  bool sound = std::ranges::all_of(history.peers, is_count);
  for (const StageState& era : saved.inputs) {
    MixWeights weights = {era.Counts("widths", inputs),
                          era.Counts("order", inputs),
                          era.Number("lacks", 1) == 1};
    std::vector<int64_t> sorted = weights.order;
    std::ranges::sort(sorted);
    for (int64_t i = 0; i < std::ssize(sorted); ++i)
      sound = sound && sorted[i] == i && weights.widths[i] <= int64_t{1} << 40;
    history.eras[era.Number(kEraKey)] = std::move(weights);
  }
  if (!sound) FailState("the history of a mix is impossible");
  return history;
}

// For each input of the saved run: its index now, or kNoInput.
std::vector<int64_t> TargetsOf(const MatchedMix& mix) {
  std::vector<int64_t> targets(mix.saved_weights.size(), kNoInput);
  for (int64_t i = 0; i < std::ssize(mix.sources); ++i) {
    if (mix.sources[i] != kNoInput) targets[mix.sources[i]] = i;
  }
  return targets;
}

// The same draws, with the inputs numbered as they are now.
MixWeights MoveWeights(const MixWeights& old, const MatchedMix& mix) {
  const std::vector<int64_t> targets = TargetsOf(mix);
  MixWeights now = {
      std::vector<int64_t>(mix.sources.size()), {}, old.lacks_input};
  for (const int64_t source : old.order) {
    if (targets[source] == kNoInput) {
      now.lacks_input |= old.widths[source] > 0;
    } else {
      now.widths[targets[source]] = old.widths[source];
      now.order.push_back(targets[source]);
    }
  }
  for (int64_t i = 0; i < std::ssize(mix.sources); ++i) {
    if (mix.sources[i] == kNoInput) now.order.push_back(i);
  }
  return now;
}

// `history` already has the mixes upstream, and the era that ends now.
MixHistory MoveHistory(const MatchedMix& mix, const StageState& saved,
                       const RunHistory& history) {
  const size_t count = mix.saved_weights.size();
  MixHistory old;
  if (saved.has_nothing()) {
    old.places.resize(count);
    std::iota(old.places.begin(), old.places.end(), 0);
    old.peers.assign(count, static_cast<int64_t>(count));
    // A removed input's draws are unknown. But it had weight, or there would be
    // a history, and so nothing that depends on them is read again.
    for (size_t i = 0; i < mix.sources.size(); ++i) {
      if (mix.sources[i] != kNoInput)
        old.ordinal += history.DrawsThrough(*mix.op->inputs()[i]);
    }
  } else if (mix.saved_index < saved.inputs.size()) {
    old = DecodeMixHistory(saved.inputs[mix.saved_index], count);
  } else {
    FailState("its history is of other mixes");
  }
  if (mix.changed())
    old.eras[history.last_era] = MixWeights::Of(mix.saved_weights);

  MixHistory now = {{}, {}, old.ordinal, {}};
  int64_t next_place = *std::ranges::max_element(old.places) + 1;
  for (const int64_t source : mix.sources) {
    const bool added = source == kNoInput;
    now.places.push_back(added ? next_place++ : old.places[source]);
    now.peers.push_back(added ? std::ssize(mix.sources) : old.peers[source]);
  }
  for (const auto& [era, weights] : old.eras)
    now.eras[era] = MoveWeights(weights, mix);
  return now;
}

[[noreturn]] void RefuseMixChange(const Op& mix, const std::string& why) {
  throw mix.info().Annotate(Error(Code::kFailedPrecondition, why));
}

// Rewrites a position for the inputs that the mixes have now.
class PositionMover {
 public:
  // Without `has_history`, an input of no weight had no part in a frontier.
  PositionMover(const std::vector<MatchedMix>& mixes, bool has_history,
                int64_t saved_world)
      : has_history_(has_history), saved_world_(saved_world) {
    for (const MatchedMix& mix : mixes) mixes_[mix.op] = &mix;
  }

  // `op` is the last one, or an input of a mix. `cycle` is its own, and
  // `is_reread` says whether a stage downstream holds rows.
  void Move(const Op& op, const CycleOp* cycle, bool is_reread,
            StageState& position) const {
    const Op& fork = NextFork(op);
    Stretch stretch = {.cycle = cycle, .holders = is_reread ? 1 : 0};
    for (const Op* each : fork.Lineage()) {
      const MatchedMix* mix = Find(each);
      if (mix == nullptr || !mix->changed()) continue;
      stretch.changed = each;
      if (mix->other_inputs && !IsMix(fork)) {
        RefuseMixChange(*each,
                        "The inputs of a mix cannot change if it is an input "
                        "of concatenate. Its weights can, even to 0.");
      }
    }
    stretch.mix = Find(&fork);
    if (stretch.mix == nullptr && stretch.changed == nullptr) return;
    for (const Op* each = &op; each != &fork; each = &each->input()) {
      stretch.holders += HoldsRows(*each) ? 1 : 0;
      if (stretch.changed != nullptr && saved_world_ > 1 &&
          each->traits().sharding.is_shard &&
          !each->traits().resume.stateless) {
        RefuseMixChange(
            *stretch.changed,
            "Every rank reads all of this mix and keeps a part, so it cannot "
            "change: the ranks would then disagree on its order.");
      }
    }
    Walk(stretch, position);
  }

 private:
  // The stages from an op up to the nearest fork.
  struct Stretch {
    const CycleOp* cycle = nullptr;
    int holders = 0;  // Its stages that hold rows, and 1 for any downstream.
    const MatchedMix* mix = nullptr;  // The fork, if it is one.
    const Op* changed = nullptr;      // Any mix upstream that has changed.
  };

  const MatchedMix* Find(const Op* op) const {
    const auto found = mixes_.find(op);
    return found != mixes_.end() ? found->second : nullptr;
  }

  void Walk(const Stretch& stretch, StageState& position) const {
    const MatchedMix* mix = stretch.mix;
    if (mix != nullptr && position.Has(kDrawsKey)) {
      if (position.inputs.size() != mix->saved_weights.size())
        FailState("a mix has other inputs");
      mix->op->MoveInputs(mix->sources, position);
      for (size_t i = 0; i < position.inputs.size(); ++i) {
        Move(*mix->op->inputs()[i], mix->op->CycleOfInput(i),
             stretch.holders > 0, position.inputs[i]);
      }
      return;
    }
    if (mix != nullptr && stretch.cycle == mix->op &&
        position.Has(kFrontierKey)) {
      MoveFrontiers(*mix, position);
    } else if (stretch.changed != nullptr &&
               (SharesStreams(position, kStreamsKey) ||
                SharesStreams(position, kSharesKey))) {
      RefuseMixChange(
          *stretch.changed,
          "The state's ranks are sharing out, one by one, the elements that "
          "still other ranks left. Until that is finished, the mix must stay "
          "as it was when the state was saved.");
    }
    if (mix != nullptr && position.Has(kMixInputKey))
      MoveHeldRow(*mix, stretch.holders, position);
    if (mix != nullptr) {
      std::vector<BegunTrips> kept;
      for (BegunTrips& trips : BegunTripsOf(position)) {
        if (MovePath(mix, trips.path)) kept.push_back(std::move(trips));
      }
      SetBegunTrips(kept, position);
    }
    for (StageState& input : position.inputs) Walk(stretch, input);
  }

  // Renumbers a path that starts at the mix. False if its input is removed.
  bool MovePath(const MatchedMix* mix, std::vector<int64_t>& path) const {
    for (int64_t& input : path) {
      if (mix == nullptr) return false;  // Its new weights let it end.
      if (input >= std::ssize(mix->saved_weights))
        FailState("a mix has other inputs");
      const auto now = std::ranges::find(mix->sources, input);
      if (now == mix->sources.end()) return false;
      input = now - mix->sources.begin();
      mix = Find(mix->op->CycleOfInput(input));
    }
    return true;
  }

  // The rest of a row goes with the input that gave it.
  static void MoveHeldRow(const MatchedMix& mix, int holders,
                          StageState& position) {
    const int64_t input = TargetsOf(
        mix)[position.Number(kMixInputKey, std::ssize(mix.saved_weights) - 1)];
    position.values[kMixInputKey] = {input};
    if (input != kNoInput) return;
    if (holders > 1) FailRemovedInput(*mix.op);
    position.values.erase(kMixInputKey);
    position.values["given"] = {0};
    StageState before = position.Input();
    while (before.Has(kRereadKey) && !before.empty())
      before = StageState(before.Input());
    position.inputs = {std::move(before)};
  }

  // For each number of the cycle's frontier: its index in the saved one, or
  // kNoInput. `size` counts the saved numbers.
  std::vector<int64_t> FrontierSources(const CycleOp* cycle,
                                       int64_t& size) const {
    if (cycle == nullptr) return {};
    const MatchedMix* mix = Find(cycle);
    if (mix == nullptr) return {size++};
    std::vector<std::vector<int64_t>> parts(mix->sources.size());
    const std::vector<int64_t> targets = TargetsOf(*mix);
    for (size_t old = 0; old < targets.size(); ++old) {
      const int64_t now = targets[old];
      if (!has_history_ && mix->saved_weights[old] == 0 &&
          (now == kNoInput || mix->op->inputs()[now]->cycle(false) == nullptr))
        continue;
      if (now == kNoInput) {
        ++size;  // As for most inputs. The caller checks the total.
      } else {
        parts[now] = FrontierSources(mix->op->CycleOfInput(now), size);
      }
    }
    std::vector<int64_t> sources;
    for (size_t i = 0; i < parts.size(); ++i) {
      if (const CycleOp* own = mix->op->CycleOfInput(i))
        parts[i].resize(own->FrontierAt({}).size(), kNoInput);
      sources.insert(sources.end(), parts[i].begin(), parts[i].end());
    }
    return sources;
  }

  void MoveFrontiers(const MatchedMix& mix, StageState& position) const {
    int64_t size = 0;
    const std::vector<int64_t> sources = FrontierSources(mix.op, size);
    if (std::ssize(position.List(kFrontierKey)) != size) {
      RefuseMixChange(*mix.op,
                      "The state was saved too soon after a change in the "
                      "number of ranks for this input to be removed. Keep it "
                      "with a weight of 0 until a later checkpoint.");
    }
    const auto moved = [&](const Frontier& old) {
      Frontier now;
      for (const int64_t source : sources)
        now.push_back(source == kNoInput ? 0 : old[source]);
      return now;
    };
    std::vector<OldStream> streams = DecodeStreams(kStreamsKey, position, size);
    for (OldStream& stream : streams) stream.frontier = moved(stream.frontier);
    position.values[kStreamsKey] =
        EncodeStreams(kStreamsKey, streams).List(kStreamsKey);
    position.values[kFrontierKey] = moved(position.List(kFrontierKey));
  }

  std::map<const Op*, const MatchedMix*> mixes_;
  bool has_history_;
  int64_t saved_world_;
};

}  // namespace

StageState EncodeHistory(const RunHistory& history,
                         const std::vector<const Op*>& mixes,
                         const StageState& position) {
  const int64_t oldest = OldestEra(position, INT64_MAX);
  StageState all = {{{"last_era", {history.last_era}}}};
  for (const Op* op : mixes) {
    const MixHistory mix = history.Of(*op);
    StageState& own = all.inputs.emplace_back();
    own.values = {{"places", mix.places},
                  {"peers", mix.peers},
                  {"ordinal", {mix.ordinal}}};
    for (const auto& [era, weights] : mix.eras) {
      if (era < oldest) continue;
      own.inputs.push_back({{{kEraKey, {era}},
                             {"widths", weights.widths},
                             {"order", weights.order},
                             {"lacks", {weights.lacks_input ? 1 : 0}}}});
    }
  }
  return all;
}

void ApplyMixChanges(const Op& last, bool endless,
                     const std::vector<MatchedMix>& mixes,
                     const StageState& saved, LoaderState& state) {
  const bool changed = std::ranges::any_of(mixes, &MatchedMix::changed);
  const auto history = std::make_shared<RunHistory>();
  history->last_era = saved.Count("last_era", INT32_MAX) + (changed ? 1 : 0);
  for (const MatchedMix& mix : mixes) {
    MixHistory moved = MoveHistory(mix, saved, *history);
    history->mixes[mix.op] = std::move(moved);
  }
  PositionMover(mixes, !saved.has_nothing(), state.shard.world)
      .Move(last, last.cycle(endless), false, state.position);
  if (changed) MarkEra(last, history->last_era, state.position);
  state.history = history;
}

std::shared_ptr<const RunHistory> JoinHistories(
    const std::vector<LoaderState>& states) {
  if (!states[0].history) return nullptr;
  const auto all = std::make_shared<RunHistory>(*states[0].history);
  for (const LoaderState& state : states) {
    if (!state.history || state.history->last_era != all->last_era)
      FailState("the ranks' states are of different runs");
    for (const auto& [op, mix] : state.history->mixes)
      all->mixes[op].eras.insert(mix.eras.begin(), mix.eras.end());
  }
  return all;
}

}  // namespace pipeline::internal
