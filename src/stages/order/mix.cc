// Draws from its inputs by weight. An input that must restart is read through
// an endless repeat that the mix adds, so each input has its own position and
// epoch.

#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/base/forever.h"
#include "src/base/wording.h"
#include "src/engine/resume/held_rows.h"
#include "src/engine/resume/history.h"
#include "src/engine/resume/old_rules.h"
#include "src/engine/resume/streams.h"
#include "src/stages/common/length_axis.h"
#include "src/stages/order/chain.h"
#include "src/stages/order/draw.h"
#include "src/stages/order/read_step.h"

namespace pipeline {
namespace internal {

template <>
constexpr auto kChoices<Until> = std::array{"all_seen", "all", "first"};

namespace {

// How many splits all inputs together may interleave, under a shuffle.
constexpr int64_t kOpenSplitsOfAllInputs = 64;

bool IsEndlessInput(const Op& op) {
  return op.cycle(false) != nullptr || op.Length() == Op::kEndless;
}

CountedField FindCounted(const Schema& fields, const Roles& roles,
                         const std::string& name) {
  const size_t index = FieldIndex(fields, name);
  const Field& field = fields[index];
  const bool is_text = IsString(field.dtype) && field.dtype != DType::kJson;
  if (field.shape.empty() && !is_text)
    FailArgument("The field {} has no length to mix by.", FieldString(field));
  if (field.shape.empty()) return {index, 0};
  if (!HasLengthAxis(field, roles)) {
    FailArgument(
        "It is not clear along which axis the length of {} is. Mix before "
        "batching, and by a field in which only one axis varies.",
        FieldString(field));
  }
  return {index, LengthAxis(field, roles, std::nullopt)};
}

class MixOp : public MixingOp {
 public:
  MixOp(OpInfo info, std::vector<OpPtr> inputs,
        const std::vector<double>& weights, MixOptions options)
      : MixingOp(std::move(info), std::move(inputs)),
        weights_(weights),
        options_(std::move(options)),
        fields_(this->inputs()) {
    const size_t count = this->inputs().size();
    if (weights.size() != count) {
      FailArgument("There are {} datasets but {} weights.", count,
                   weights.size());
    }
    const std::vector<std::string>& names = options_.names;
    if (!names.empty() && std::set(names.begin(), names.end()).size() !=
                              std::max(count, names.size())) {
      FailArgument("Each of the {} datasets needs a name of its own.", count);
    }
    SetSchema(InputsKnown() ? WithSourceField(fields_.schema(), options_.source)
                            : nullptr);
    if (!options_.source.empty())
      ChangeRoles()[options_.source].token = TokenRole::kPerRecord;
    if (!options_.by.empty() && InputsKnown())
      FindCounted(*fields_.schema(), roles(), options_.by);
    for (size_t i = 0; i < count; ++i) ExamineInput(i);
    SetTraits();
    OpInfo of_repeat = this->info();
    of_repeat.inputs.clear();  // Or each repeat would list all inputs.
    for (size_t i = 0; i < count; ++i) {
      const OpPtr& input = this->inputs()[i];
      // Even with no weight, since it may have had some, or get some later.
      const bool repeated =
          traits().passes.continuous && !IsEndlessInput(*input);
      once_.push_back(WithStreams(input));
      repeated_.push_back(repeated ? WithStreams(RepeatForMix(of_repeat, input))
                                   : once_.back());
    }
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  Upgrade SinceVersion1() const override {
    return {.advice = traits().passes.restarts_inputs
                          ? "mix until=\"all\" (in C++, .until = Until::kAll)"
                          : ""};
  }

  // ReadStep() finds the weights at its start, and the names
  // at its end.
  std::string Arguments() const override {
    return fmt::format("weights={}, seed={}, until={}, source={}{}{}",
                       weights_.ToString(), options_.seed,
                       kChoices<Until>.at(static_cast<size_t>(options_.until)),
                       Quote(options_.source),
                       options_.by.empty() ? "" : ", by=" + Quote(options_.by),
                       options_.names.empty()
                           ? ""
                           : ", names=[" + Join(options_.names, Quote) + "]");
  }

  std::optional<int64_t> LengthFor(ShardSpec rank) const override {
    // With a shard downstream, the length is left unknown.
    if (rank.world > 1 && !traits().sharding.shard) return std::nullopt;
    if (IsEndless()) return kEndless;
    if (options_.until != Until::kAll) return std::nullopt;
    return SumOverInputs([&](size_t i) {
      return weights_.Has(i) ? inputs()[i]->LengthFor(rank) : 0;
    });
  }

  // An endless mix always reads its inputs through `repeated_`.
  Frontier FrontierAt(const StageState& position) const override {
    const StageState* own = position.Find(kDrawsKey);
    Frontier all;
    for (size_t i = 0; i < repeated_.size(); ++i) {
      const Frontier lane =
          FrontierOf(repeated_[i]->input(), false,
                     own != nullptr ? LaneOf(*own, i) : StageState());
      all.insert(all.end(), lane.begin(), lane.end());
    }
    AdvanceByHeldRows(*this, position, own, all);
    return all;
  }

  StageState TakeOver(const std::vector<OldStream>& streams,
                      const Frontier& frontier) const override {
    std::vector<StageState> olds;
    olds.reserve(streams.size());
    for (const OldStream& stream : streams)
      olds.push_back(stream.position.Save());
    StageState state = {{{kDrawsKey, {0}}, {kEndedKey, {}}}};
    ptrdiff_t first = 0;
    for (size_t i = 0; i < repeated_.size(); ++i) {
      const Op& input = repeated_[i]->input();
      const ptrdiff_t end = first + std::ssize(FrontierOf(input, false, {}));
      const auto part = [&](const Frontier& all) {
        return Frontier(all.begin() + first, all.begin() + end);
      };
      std::vector<OldStream> lanes = streams;
      for (size_t old = 0; old < lanes.size(); ++old) {
        lanes[old].position = Position::Of(LaneOf(olds[old], i));
        lanes[old].frontier = part(streams[old].frontier);
      }
      state.inputs.push_back(
          internal::TakeOver(input, false, lanes, part(frontier)));
      first = end;
    }
    return state;
  }

  std::optional<SavedStep> ReadStep(std::string_view type,
                                    std::string_view arguments) const override {
    return ReadSavedStep(type, arguments);
  }

  const CycleOp* CycleOfInput(size_t index) const override {
    return repeated_[index]->input().cycle(false);
  }

  void MoveInputs(const std::vector<int64_t>& sources,
                  StageState& own) const override {
    const auto moved = [&]<typename T>(const std::vector<T>& old) {
      std::vector<T> values(sources.size());
      for (size_t i = 0; i < sources.size(); ++i) {
        if (sources[i] >= std::ssize(old)) FailState("a mix has other inputs");
        if (sources[i] != kNoInput) values[i] = old[sources[i]];
      }
      return values;
    };
    own.inputs = moved(own.inputs);
    for (const char* key : {kDrawnKey, kLengthsKey}) {
      if (own.Has(key)) own.values[key] = moved(own.List(key));
    }
    std::vector<int64_t> ended;
    for (const int64_t old : own.List(kEndedKey)) {
      const auto now = std::ranges::find(sources, old);
      if (now != sources.end()) ended.push_back(now - sources.begin());
    }
    own.values[kEndedKey] = std::move(ended);
  }

 private:
  void ExamineInput(size_t index) {
    if (!weights_.Has(index)) return;
    const Op& input = *inputs()[index];
    (IsEndlessInput(input) ? some_endless_ : some_finite_) = true;
    const Op* queue = input.FindQueue();
    if (queue == nullptr) return;
    can_restart_ = false;
    if (options_.until == Until::kAllSeen) {
      FailArgument(
          "To keep its weights, a mix starts an input again when it ends, "
          "which {} cannot do. Give until='first' to end with the first input, "
          "or until='all' to go on with the others.",
          queue->info().label());
    }
  }

  void SetTraits() {
    OpTraits& traits = ChangeTraits();
    traits.order = {.random_draws = 1, .reorders = true};
    traits.sharding.supported = InputsSupportSharding();
    const bool continuous = options_.until != Until::kAll && can_restart_;
    traits.passes = {
        .continuous = continuous,
        .cycle = IsEndless() ? this : nullptr,
        .cycle_if_endless = IsEndless() || continuous ? this : nullptr,
        .restarts_inputs = options_.until == Until::kAllSeen,
        .ends_early = options_.until == Until::kFirst};
    for (size_t i = 0; i < inputs().size(); ++i) {
      traits.stats.mix_inputs.push_back({options_.names.empty()
                                             ? std::to_string(i)
                                             : Printable(options_.names[i]),
                                         weights_.ShareOf(i)});
    }
  }

  bool IsEndless() const {
    return options_.until == Until::kFirst ? !some_finite_ : some_endless_;
  }

  StageState LaneOf(const StageState& own, size_t index) const {
    if (own.has_nothing()) return own;
    if (own.inputs.size() != inputs().size())
      FailState("a mix has other inputs");
    return own.inputs[index];
  }

  // How many passes are over, given each input's finished repetitions.
  int64_t PassesAfter(const std::vector<int64_t>& finished,
                      const Weights& weights) const {
    if (options_.until == Until::kFirst)
      return std::reduce(finished.begin(), finished.end());
    int64_t min = kEndless;
    for (size_t i = 0; i < finished.size(); ++i) {
      if (weights.Has(i)) min = std::min(min, finished[i]);
    }
    return min;
  }

  void Tally(const std::vector<OpPtr>& lanes, int64_t last,
             StageState& state) const {
    const std::vector<int64_t>& drawn = state.List(kDrawnKey);
    std::vector<int64_t> finished(drawn.size());
    MixTally tally = {
        .op = static_cast<const Op*>(this), .rows = drawn, .last = last};
    if (state.Has(kLengthsKey)) tally.lengths = state.List(kLengthsKey);
    for (size_t i = 0; i < drawn.size(); ++i) {
      const StageState* trip = state.inputs[i].Find(ChainStage::kLinkKey);
      const CycleOp* cycle = lanes[i]->cycle(false);
      if (trip != nullptr && cycle != nullptr &&
          (cycle->traits().passes.repeats || lanes[i] != once_[i]))
        finished[i] = trip->Number(ChainStage::kLinkKey);
      tally.trips.push_back(drawn[i] > 0 ? finished[i] + 1 : 0);
    }
    tally.passes = PassesAfter(finished, weights_);
    std::vector<MixTally> tallies = {std::move(tally)};
    AddTallies(state.Tallies(), tallies);
    state.tallies = std::move(tallies);
  }

  // The weights of the era that is being read again, or else its own.
  Weights WeightsFor(const MixHistory& history, const OpenArgs& args) const {
    if (const int64_t only = args.resume.mix_input; only != kNoInput) {
      if (only >= std::ssize(inputs())) FailState("a mix has other inputs");
      std::vector<double> weights(inputs().size());
      weights[only] = 1;
      return Weights(weights);
    }
    const MixWeights* earlier = history.WeightsIn(args.resume.era);
    if (earlier == nullptr) return weights_;
    if (earlier->lacks_input) FailRemovedInput(*this);
    return Weights(*earlier);
  }

  Weights weights_;
  MixOptions options_;
  CommonFields fields_;
  bool can_restart_ = true;
  // These two consider only inputs that have weight.
  bool some_endless_ = false;
  bool some_finite_ = false;
  // Each input as it is, and wrapped in an endless repeat if it can restart.
  std::vector<OpPtr> once_;
  std::vector<OpPtr> repeated_;
};

std::unique_ptr<Stage> MixOp::Open(const OpenArgs& args) const {
  if (args.resume.drain) return OpenDrained(args);
  // In version 1 no input restarted, and all ranks drew the same sequence. A
  // pass that began that way finishes that way, unless it is endless.
  const int64_t version1 =
      IsEndless() ? args.resume.version1 : Version1Of(args);
  const bool restarts =
      version1 == 0 && traits().passes.continuous &&
      (traits().passes.restarts_inputs || args.order.passes > 1);
  const std::vector<OpPtr>& lanes = restarts ? repeated_ : once_;

  const MixHistory history = args.resume.history
                                 ? args.resume.history->Of(*this)
                                 : RunHistory().Of(*this);
  const StageState& own = args.state.Own();
  DrawPlan plan = {.lanes = {},
                   .weights = WeightsFor(history, args),
                   .fields = fields_,
                   .key = RandomKey(options_.seed, args),
                   .ends_with_first = options_.until == Until::kFirst,
                   .source = options_.source};
  plan.reweighted = history.WeightsIn(EraOf(own, args.resume.era)) !=
                    history.WeightsIn(args.resume.era);
  const auto rank = static_cast<uint64_t>(args.ShardGivenBy(*this).rank);
  if (rank > 0 && version1 == 0) plan.key = Hash({plan.key, rank});
  for (size_t i = 0; i < lanes.size(); ++i) {
    const uint64_t branch = options_.names.empty()
                                ? history.places[i]
                                : HashBytes(options_.names[i]);
    const int64_t peers = history.peers[i];
    plan.lanes.push_back({{{lanes[i].get(), branch}},
                          std::max<int64_t>(kOpenSplitsOfAllInputs / peers, 1),
                          peers});
  }
  if (restarts && args.order.passes != kEndless && !IsEndless()) {
    // A single row that is read again is known to lie within the pass.
    const int64_t passes =
        args.resume.mix_input == kNoInput ? args.order.passes : kEndless;
    plan.is_over = [this, passes,
                    weights = plan.weights](const std::vector<int64_t>& trips) {
      return PassesAfter(trips, weights) >= passes;
    };
  } else if (restarts) {
    plan.passes = kEndless;
  }
  if (!options_.by.empty()) {
    plan.find_counted = [this](const Schema& fields) {
      return FindCounted(fields, roles(), options_.by);
    };
    if (restarts || IsEndless())
      plan.max_empty_trips = kMaxEmptyPasses + args.ShardGivenBy(*this).world;
  }
  plan.finish = [this, &lanes, version1](StageState& state, int64_t last) {
    Tally(lanes, last, state);
    if (version1 != 0) state.values[kRulesKey] = {version1};
  };
  OpenArgs inner = args.WithState(args.state);
  inner.resume.mix_input = kNoInput;
  if (version1 != 0) inner.order.shuffle.reset();
  if (inner.order.shuffle) inner.order.shuffle->since_version2 = true;
  return OpenDraws(std::move(plan), own, inner);
}

const Factory kMixFactory("mix", [](CallReader& call) {
  MixOptions options;
  call.Read("seed", options.seed);
  call.Read("until", options.until);
  call.Read("source", options.source);
  call.Read("names", options.names);
  call.Read("by", options.by);
  return Mix(call.inputs(), call.Get<std::vector<double>>("weights"), options,
             call.at());
});

}  // namespace
}  // namespace internal

Dataset Mix(const std::vector<Dataset>& datasets,
            const std::vector<double>& weights, const MixOptions& options,
            const Location& at) {
  return internal::MakeDataset<internal::MixOp>(
      "Mix", at, internal::OpsOf(datasets), weights, options);
}

}  // namespace pipeline
