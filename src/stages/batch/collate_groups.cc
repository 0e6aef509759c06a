#include "src/stages/batch/collate_groups.h"

#include <optional>
#include <utility>

#include "src/collate/runs.h"
#include "src/engine/row_feed.h"
#include "src/stages/batch/batch_layout.h"

namespace pipeline::internal {
namespace {

class CollateOp : public Op {
 public:
  CollateOp(OpInfo info, OpPtr input, CollateSpec spec)
      : Op(std::move(info), std::move(input)),
        spec_(std::move(spec)),
        chain_(this->input(), TransformChain::Reach::kCheap),
        layouts_(BatchLayout::For(this->input(), {spec_.options, spec_.size})) {
    ChangeTraits().rows = RowMapping::kBatches;
    ChangeTraits().resume.stateless = true;
    if (layouts_.known() != nullptr) SetSchema(layouts_.known()->schema());
    BatchLayout::UpdateRoles(this->input(), spec_.options, ChangeRoles());
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  // Its options are among those of the op that marked the groups.
  std::string Arguments() const override { return ""; }
  std::optional<int64_t> LengthFor(ShardSpec rank) const override {
    return input().LengthFor(rank);  // Endless, or else not known.
  }

  const CollateSpec& spec() const { return spec_; }
  const TransformChain& chain() const { return chain_; }

  // If a row fails, the result is only its tombstone, since a state cannot
  // point inside such a batch.
  Block Fill(const Runs& runs, size_t size, Context& context,
             int64_t epoch) const {
    Block rows = Collect(runs, runs[0].block->schema);
    context.undelivered().Join(rows.addresses[0], rows.addresses);
    chain_.ApplyLazily(rows, context, epoch);
    if (!rows.faults.empty()) return Tombstone(rows.faults[0].error);
    const std::shared_ptr<const BatchLayout> layout = layouts_.For(rows.schema);
    layout->MarkMisfit(rows, {size}, info());
    if (!rows.faults.empty()) return Tombstone(rows.faults[0].error);
    return layout->Fill(rows, rows.rows(), {size},
                        FillContextFor(*this, context));
  }

 private:
  CollateSpec spec_;
  TransformChain chain_;
  PerSchema<BatchLayout> layouts_;
};

class CollateStage : public TaskStage {
 public:
  CollateStage(const CollateOp& op, const OpenArgs& args)
      : TaskStage(args),
        op_(&op),
        input_(op.chain().input(),
               op.chain().ForInput(args.WithoutShuffle(args.state))) {}

 private:
  // While a batch that takes up the budget is filled, the next one is decoded.
  void Gather() override {
    while (!end_ && !failed_ && input_.Ready()) {
      const size_t good = input_.good();
      if (good == 0) {
        end_ = input_.fault();
      } else {
        runs_.push_back({.block = input_.block(),
                         .begin = input_.row(),
                         .end = input_.row() + good});
      }
      input_.Advance(std::max<size_t>(good, 1));
    }
  }

  std::function<Block()> PlanTask() override {
    while (!context().stopped()) {
      Gather();
      if (!end_) break;
      const Fault end = *std::exchange(end_, std::nullopt);
      Runs runs = std::exchange(runs_, {});
      if (!end.is_end_marker()) {
        failed_ = true;
        return [error = end.error] { return Tombstone(error); };
      }
      if (CountRows(runs) == 0) continue;
      return [this, runs = std::move(runs), size = end.batch_size,
              cursor = CursorAt(input_.position())] {
        Block batch = op_->Fill(runs, size, context(), epoch());
        batch.cursor = cursor;
        return batch;
      };
    }
    return nullptr;
  }

  bool exhausted() const override {
    return failed_ || (!end_ && input_.done());
  }

  const CollateOp* op_;
  RowFeed input_;
  Runs runs_;                 // The next batch so far.
  std::optional<Fault> end_;  // Its marker, or an error in place of that.
  bool failed_ = false;
};

std::unique_ptr<Stage> CollateOp::Open(const OpenArgs& args) const {
  if (args.downstream.padding_only != nullptr) {
    const auto frame_for = [this](int64_t /*length*/) {
      return BatchFrame{spec_.padding_rows};
    };
    return OpenPaddingBatch(*this, layouts_, frame_for, args);
  }
  return std::make_unique<CollateStage>(*this, args);
}

}  // namespace

Block MarkedGroup(std::span<const RowRef> rows, size_t size) {
  const bool damaged = rows[0].block->FaultAt(rows[0].row) != nullptr;
  BlockBuilder builder(damaged ? NoFields() : rows[0].block->schema,
                       rows.size() + 1);
  for (const RowRef& row : rows) {
    if (!damaged) builder.Keep(*row.block, 1);
    builder.Append(*row.block, row.row);
  }
  Block group = builder.Finish();
  group.AppendTombstone({}, {.batch_size = size});
  return group;
}

Dataset CollateGroups(const Dataset& rows, CollateSpec spec,
                      const Location& at) {
  return MakeDataset<CollateOp>("Collate", at, OpOf(rows), std::move(spec));
}

}  // namespace pipeline::internal
