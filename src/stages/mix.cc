#include <deque>
#include <utility>

#include "src/runtime/row_feed.h"
#include "src/stages/common_fields.h"
#include "src/stages/weights.h"

namespace pipeline {
namespace internal {
namespace {

class MixOp : public Op {
 public:
  MixOp(OpInfo info, std::vector<OpPtr> inputs,
        const std::vector<double>& weights, MixOptions options)
      : Op(std::move(info), std::move(inputs)),
        weights_(weights),
        options_(std::move(options)),
        fields_(this->inputs()) {
    if (weights.size() != this->inputs().size()) {
      FailArgument("There are {} datasets but {} weights.",
                   this->inputs().size(), weights.size());
    }
    SetSchema(InputsKnown() ? WithSource(fields_.schema()) : nullptr);
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  bool IsRandom() const override { return true; }
  bool Divides() const override { return InputsDivide(); }

  std::string Arguments() const override {
    return fmt::format("weights={}, seed={}, until={}, source={}",
                       weights_.ToString(), options_.seed,
                       options_.until == Until::kAll ? "all" : "first",
                       Quote(options_.source));
  }

  std::optional<int64_t> Length() const override {
    __int128_t total = 0;
    for (size_t i = 0; i < inputs().size(); ++i) {
      const std::optional<int64_t> rows =
          weights_.Has(i) ? inputs()[i]->Length() : 0;
      if (!rows || (options_.until == Until::kFirst && weights_.Has(i) &&
                    rows != kEndless))
        return std::nullopt;
      total += *rows;
    }
    return static_cast<int64_t>(std::min<__int128_t>(total, kEndless));
  }

  SchemaPtr WithSource(const SchemaPtr& schema) const {
    if (options_.source.empty()) return schema;
    Schema fields = *schema;
    fields.push_back({options_.source, DType::kInt64});
    return MakeSchema(std::move(fields));
  }

  const Weights& weights() const { return weights_; }
  const MixOptions& options() const { return options_; }
  const CommonFields& fields() const { return fields_; }

 private:
  Weights weights_;
  MixOptions options_;
  CommonFields fields_;
};

// Within one of its blocks, every input's rows come from a single block, and no
// input ends. So a position is the state at the start, plus the draws made.
class MixStage : public Stage {
 public:
  MixStage(const MixOp& op, uint64_t key, const OpenArgs& args)
      : op_(&op), key_(key), weights_(op.weights()), fields_(op.fields()) {
    const StageState start;
    const bool resumed = !args.state.empty();
    if (resumed && args.state.inputs.size() != weights_.size())
      FailState("a mix has other inputs");
    for (size_t i = 0; i < weights_.size(); ++i) {
      lanes_.emplace_back(*op.inputs()[i],
                          args.ForInput(start).ForBranch(
                              resumed ? args.state.inputs[i] : start, i));
    }
    if (!resumed) return;
    draws_ = args.state.Number("draws");
    for (const int64_t index : args.state.List("ended")) {
      if (static_cast<size_t>(index) >= weights_.size())
        FailState("a mix has other inputs");
      End(index);
    }
  }

  BlockPtr Next() override {
    for (size_t i = 0; i < lanes_.size(); ++i) {
      if (weights_.Has(i)) lanes_[i].feed.Ready();  // So that all read ahead.
    }
    while (!done()) {
      const size_t index = weights_.Draw(key_, draws_);
      if (lanes_[index].feed.Ready()) return Gather();
      if (!lanes_[index].feed.done()) break;
      End(index);
    }
    return nullptr;
  }

  bool done() const override {
    return weights_.empty() ||
           (op_->options().until == Until::kFirst && !ended_.empty());
  }

 private:
  struct Lane {
    Lane(const Op& op, const OpenArgs& args) : feed(op, args) {}

    RowFeed feed;
    std::optional<Block> rows;  // The feed's block, with the common fields.
    size_t drawn = 0;           // For the block being gathered.
  };

  void End(size_t index) {
    weights_.Remove(index);
    ended_.push_back(static_cast<int64_t>(index));
  }

  // Draws for as long as the lanes have rows at hand.
  std::vector<int64_t> Draw() {
    constexpr size_t kMostRows = 1024;
    constexpr size_t kBlockBytes = size_t{256} << 10;
    std::vector<int64_t> picks;
    for (size_t bytes = 0; picks.size() < kMostRows && bytes < kBlockBytes;) {
      const size_t index = weights_.Draw(key_, draws_ + picks.size());
      Lane& lane = lanes_[index];
      // Conforming may throw, which must not overtake rows already drawn.
      if (!lane.rows && picks.empty())
        lane.rows = fields_.Conform(*lane.feed.block());
      if (!lane.rows || lane.drawn == lane.feed.left()) break;
      ++lane.drawn;
      bytes += lane.rows->bytes() / lane.rows->rows();
      picks.push_back(static_cast<int64_t>(index));
    }
    return picks;
  }

  BlockPtr Gather() {
    const auto picks = std::make_shared<const std::vector<int64_t>>(Draw());
    auto cursor = CursorFor(picks);
    BlockBuilder builder(fields_.schema() ? fields_.schema() : NoFields(),
                         picks->size());
    std::vector<size_t> taken(lanes_.size());
    for (const int64_t index : *picks) {
      builder.Append(*lanes_[index].rows,
                     lanes_[index].feed.row() + taken[index]++);
    }
    for (Lane& lane : lanes_) {
      if (lane.drawn == 0) continue;
      builder.Keep(*lane.rows, lane.drawn);
      if (lane.drawn == lane.feed.left()) lane.rows.reset();
      lane.feed.Advance(std::exchange(lane.drawn, 0));
    }
    draws_ += picks->size();
    auto block = std::make_shared<Block>(builder.Finish());
    block->cursor = std::move(cursor);
    if (!op_->options().source.empty() && fields_.schema())
      AddSources(*block, picks);
    return block;
  }

  void AddSources(Block& block,
                  const std::shared_ptr<const std::vector<int64_t>>& picks) {
    if (!schema_) schema_ = op_->WithSource(fields_.schema());
    block.schema = schema_;
    Column& column = block.columns.emplace_back();
    for (const int64_t& index : *picks)
      column.cells.push_back({reinterpret_cast<const char*>(&index)});
    column.owner = picks;
  }

  std::shared_ptr<const Cursor> CursorFor(
      std::shared_ptr<const std::vector<int64_t>> picks) const {
    std::vector<Position> before;
    std::vector<Position> next;  // After each lane's next row.
    for (const Lane& lane : lanes_) {
      before.push_back(lane.feed.position());
      next.push_back(lane.rows ? lane.rows->After(lane.feed.row())
                               : Position());
    }
    return MakeCursor([before = std::move(before), next = std::move(next),
                       picks = std::move(picks), draws = draws_,
                       ended = ended_](size_t row) {
      std::vector<size_t> taken(before.size());
      for (size_t i = 0; i <= row; ++i) ++taken[(*picks)[i]];
      StageState state = {{{"draws", {static_cast<int64_t>(draws + row + 1)}},
                           {"ended", ended}}};
      for (size_t i = 0; i < taken.size(); ++i) {
        state.inputs.push_back(
            taken[i] == 0
                ? before[i].Save()
                : Position{next[i].cursor, next[i].row + taken[i] - 1}.Save());
      }
      return state;
    });
  }

  const MixOp* op_;
  uint64_t key_;
  Weights weights_;
  CommonFields fields_;
  SchemaPtr schema_;  // With the field that names the source.
  std::deque<Lane> lanes_;
  uint64_t draws_ = 0;
  std::vector<int64_t> ended_;
};

std::unique_ptr<Stage> MixOp::Open(const OpenArgs& args) const {
  return std::make_unique<MixStage>(*this, RandomKey(options_.seed, args),
                                    args);
}

}  // namespace
}  // namespace internal

Dataset Mix(const std::vector<Dataset>& datasets,
            const std::vector<double>& weights, const MixOptions& options,
            const Location& at) {
  return internal::MakeDataset<internal::MixOp>(
      "Mix", at, internal::OpsOf(datasets), weights, options);
}

}  // namespace pipeline
