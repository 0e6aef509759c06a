#include "src/engine/resume/history.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "src/engine/op_metrics.h"

namespace pipeline::internal {
namespace {

void MarkOwnEra(int64_t era, StageState& state) {
  if (!state.empty() && !state.Has(kEraKey)) state.values[kEraKey] = {era};
}

void MarkAllEras(int64_t era, StageState& state) {
  MarkOwnEra(era, state);
  for (StageState& input : state.inputs) MarkAllEras(era, input);
}

}  // namespace

MixWeights MixWeights::Of(const std::vector<double>& weights) {
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  MixWeights result;
  for (const double weight : weights) {
    result.order.push_back(std::ssize(result.widths));
    result.widths.push_back(
        static_cast<int64_t>(std::ceil(weight / sum * 0x1p40)));
  }
  return result;
}

const MixWeights* MixHistory::WeightsIn(int64_t era) const {
  const auto found = eras.lower_bound(era);
  return era == 0 || found == eras.end() ? nullptr : &found->second;
}

MixHistory RunHistory::Of(const Op& mix) const {
  if (const auto found = mixes.find(&mix); found != mixes.end())
    return found->second;
  const size_t count = mix.inputs().size();
  MixHistory history = {std::vector<int64_t>(count),
                        std::vector(count, static_cast<int64_t>(count)),
                        DrawsBefore(mix),
                        {}};
  std::iota(history.places.begin(), history.places.end(), 0);
  return history;
}

int64_t RunHistory::DrawsBefore(const Op& op) const {
  if (const auto found = mixes.find(&op); found != mixes.end())
    return found->second.ordinal;
  int64_t draws = 0;
  for (const OpPtr& input : op.inputs()) draws += DrawsThrough(*input);
  return draws;
}

int64_t RunHistory::DrawsThrough(const Op& op) const {
  return DrawsBefore(op) + op.traits().order.random_draws;
}

const Op& NextFork(const Op& op) {
  const Op* fork = &op;
  while (!IsMix(*fork) && fork->inputs().size() == 1) fork = &fork->input();
  return *fork;
}

bool HoldsRows(const Op& op) {
  const OpTraits& traits = op.traits();
  return traits.order.is_shuffle || traits.rows == RowMapping::kOneToMany ||
         (traits.regroups() && !traits.resume.stateless);
}

bool GivesRowsOfMix(const Op& op) {
  const Op& fork = NextFork(op);
  for (const Op* each = &op; each != &fork; each = &each->input()) {
    const OpTraits& traits = each->traits();
    // A shard with a stage, or a skip, picks rows by counting them.
    const bool counts_rows =
        traits.sharding.is_shard
            ? !traits.resume.stateless && each->shard().world > 1
            : traits.rows == RowMapping::kForwards && traits.resume.counts_rows;
    if (HoldsRows(*each) || traits.regroups() || counts_rows) return false;
  }
  return IsMix(fork);
}

int64_t EraOf(const StageState& state, int64_t reading_in) {
  return state.Has(kEraKey) ? state.Number(kEraKey) : reading_in;
}

void MarkEra(const Op& op, int64_t era, StageState& state) {
  const Op& fork = NextFork(op);
  if (!IsMix(fork)) {
    if (HasMix(fork)) MarkAllEras(era, state);
    return;
  }
  MarkOwnEra(era, state);
  const bool is_own =
      state.Has(kDrawsKey) && state.inputs.size() == fork.inputs().size();
  for (size_t i = 0; i < state.inputs.size(); ++i)
    MarkEra(is_own ? *fork.inputs()[i] : fork, era, state.inputs[i]);
}

void FailRemovedInput(const Op& mix) {
  throw mix.info().Annotate(Error(
      Code::kFailedPrecondition,
      "The stages after this mix held records when the state was saved, and "
      "can find them again only with the input that has been removed. Keep "
      "that input with a weight of 0. It can be removed at a later checkpoint, "
      "once those records have been given."));
}

}  // namespace pipeline::internal
