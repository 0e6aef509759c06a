// Gives its inputs one after another. Under a shuffle it interleaves them
// instead, in proportion to their sizes, as a source does with its files.

#include <algorithm>
#include <numeric>
#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/stages/order/chain.h"
#include "src/stages/order/draw.h"

namespace pipeline {
namespace internal {
namespace {

// The sizes are only estimates, so a state keeps the ones that it was saved
// with.
constexpr const char* kSizesKey = "sizes";

class ConcatenateStage : public ChainStage {
 public:
  ConcatenateStage(const Op& op, const CommonFields& fields,
                   const OpenArgs& args)
      : ChainStage(op, fields, std::ssize(op.inputs()), args.state, args),
        op_(&op) {
    Start(args.state);
  }

 private:
  const Op& Prepare(int64_t link, OpenArgs& /*args*/) override {
    return *op_->inputs()[link];
  }

  const Op* op_;
};

class ConcatenateOp : public Op {
 public:
  ConcatenateOp(OpInfo info, std::vector<OpPtr> inputs)
      : Op(std::move(info), std::move(inputs)), fields_(this->inputs()) {
    for (const OpPtr& input : this->inputs()) {
      if (input != this->inputs().back() && input->Length() == kEndless) {
        const OpInfo& endless = input->info();
        FailArgument("The {} at {}:{} never ends, so nothing can follow it.",
                     endless.label(), endless.location.file,
                     endless.location.line);
      }
    }
    SetSchema(InputsKnown() ? fields_.schema() : nullptr);
    OpTraits& traits = ChangeTraits();
    if (this->inputs().size() == 1) traits.rows = RowMapping::kForwards;
    // A source that is here twice gives each address twice.
    std::vector<const Op*> ops = Lineage();
    std::ranges::sort(ops);
    traits.order.keeps_addresses_distinct =
        std::ranges::adjacent_find(ops) == ops.end();
    traits.sharding.supported = InputsSupportSharding();
    traits.passes = {};
    traits.resume.counts_rows = false;
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override {
    if (!args.order.shuffle || !CanInterleave() || args.resume.version1 != 0 ||
        args.state.Has(ChainStage::kLinkKey))
      return std::make_unique<ConcatenateStage>(*this, fields_, args);
    return OpenDraws(
        Interleaved(args.state.empty()
                        ? Sizes()
                        : args.state.Counts(kSizesKey, inputs().size()),
                    args.order.shuffle->key),
        args.state, args);
  }

  void PrepareForShuffle() const override {
    if (CanInterleave()) Sizes();
  }

  std::string Arguments() const override {
    return std::to_string(inputs().size());
  }
  std::optional<StageState> Merge(
      const std::vector<StageState>& states) const override {
    return inputs().size() == 1 ? MergeAlike(states) : std::nullopt;
  }

  std::optional<int64_t> LengthFor(ShardSpec rank) const override {
    return SumOverInputs(
        [&](size_t i) { return inputs()[i]->LengthFor(rank); });
  }

 private:
  // Queues are never interleaved: their producer may wait for the first to
  // empty.
  bool CanInterleave() const {
    return inputs().size() > 1 && FindQueue() == nullptr &&
           inputs().back()->Length() != kEndless &&
           inputs().back()->cycle(false) == nullptr;
  }

  // An input of unknown size counts as one of the mean size.
  std::vector<int64_t> Sizes() const {
    constexpr int64_t kMaxSize = int64_t{1} << 40;
    std::vector<int64_t> sizes;
    int64_t known = 0;
    for (const OpPtr& input : inputs()) {
      const std::optional<int64_t> rows = input->EstimateLength();
      sizes.push_back(rows ? std::clamp<int64_t>(*rows, 1, kMaxSize) : 0);
      known += rows ? 1 : 0;
    }
    const int64_t total = std::reduce(sizes.begin(), sizes.end());
    std::ranges::replace(sizes, int64_t{0}, known > 0 ? total / known : 1);
    return sizes;
  }

  // With many inputs, only some are open at once. A large one has its own lane.
  // Small neighbours share a lane, which reads them in random order.
  DrawPlan Interleaved(const std::vector<int64_t>& sizes, uint64_t key) const {
    constexpr int64_t kLanes = 16;
    double total = 0;
    for (const int64_t size : sizes) total += static_cast<double>(size) + 1;
    std::vector<DrawPlan::Lane> lanes;
    std::vector<double> weights;
    std::optional<size_t> shared;
    for (size_t i = 0; i < sizes.size(); ++i) {
      const double share = (static_cast<double>(sizes[i]) + 1) / total;
      const bool alone = std::ssize(sizes) <= kLanes || share * kLanes >= 1;
      if (alone || !shared || weights[*shared] * kLanes >= 1) {
        if (!alone) shared = lanes.size();
        lanes.emplace_back();
        weights.push_back(0);
      }
      const size_t lane = alone ? lanes.size() - 1 : *shared;
      lanes[lane].members.push_back({inputs()[i].get(), i});
      weights[lane] += share;
    }
    for (size_t i = 0; i < lanes.size(); ++i) {
      Permute(lanes[i].members, Hash({key, i}));
      lanes[i].max_open_splits =
          static_cast<int64_t>(2 * kLanes * weights[i]) + 1;
    }
    return {.lanes = std::move(lanes),
            .weights = Weights(weights),
            .fields = fields_,
            .key = Hash({key}),
            .finish = [sizes](StageState& state, int64_t /*lane*/) {
              state.values[kSizesKey] = sizes;
            }};
  }

  CommonFields fields_;
};

const Factory kConcatenateFactory("concatenate", [](CallReader& call) {
  return Concatenate(call.inputs(), call.at());
});

}  // namespace
}  // namespace internal

Dataset Concatenate(const std::vector<Dataset>& datasets, const Location& at) {
  return internal::MakeDataset<internal::ConcatenateOp>(
      "Concatenate", at, internal::OpsOf(datasets));
}

}  // namespace pipeline
