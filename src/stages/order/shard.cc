// A shard normally has no stage: it tells the sources which rank they read for.
// If an op upstream does not support that, every rank reads everything and
// keeps every nth row.

#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/engine/reorder/deferred_ops.h"
#include "src/engine/resume/old_rules.h"
#include "src/engine/row_feed.h"
#include "src/sharding/assign_splits.h"

namespace pipeline {
namespace internal {
namespace {

// All ranks must read the same order, whatever their shuffles' seeds.
OpenArgs ForEveryRank(const OpenArgs& args) {
  OpenArgs inner = args.WithState(args.state.Input());
  if (!args.order.shuffle || args.order.shuffle->keeps_assignment) {
    inner.order.shuffle.reset();
  } else {
    inner.order.shuffle->key = args.AssignmentKey();
  }
  return inner;
}

class EveryNthStage : public Stage {
 public:
  EveryNthStage(const Op& input, ShardSpec shard, const OpenArgs& args)
      : shard_(shard),
        skips_errors_(args.downstream.skips_errors),
        rules_(shard.world == 1 ? Version1Of(args) : 0),
        passed_(args.state.Count("rows")),
        input_(input, ForEveryRank(args)) {}

  BlockPtr Next() override {
    if (!input_.Ready()) return nullptr;
    // A fault that ends the stream ends it for all ranks.
    const bool mine =
        passed_++ % shard_.world == shard_.rank ||
        (input_.good() == 0 && input_.fault().IsFatal(skips_errors_));
    if (!mine) {
      input_.Advance(1);
      return std::make_shared<Block>(NoFields());
    }
    const std::shared_ptr<Block> block = input_.Take(1);
    block->cursor = CountingCursor(block->cursor, "rows", passed_, 0);
    if (rules_ != 0) return WithStateValue(block, kRulesKey, {rules_});
    return block;
  }

  bool done() const override { return input_.done(); }

 private:
  ShardSpec shard_;
  bool skips_errors_;
  int64_t rules_;
  int64_t passed_;
  RowFeed input_;
};

class ShardOp : public Op {
 public:
  ShardOp(OpInfo info, OpPtr input, ShardSpec shard)
      : Op(std::move(info), std::move(input)), shard_(shard) {
    constexpr int64_t kMaxRanks = int64_t{1} << 24;
    if (shard.world < 1 || shard.world > kMaxRanks) {
      FailArgument("world is {}, but must be from 1 to {}.", shard.world,
                   kMaxRanks);
    }
    if (shard.rank < 0 || shard.rank >= shard.world) {
      FailArgument("rank is {}, but must be from 0 to {}.", shard.rank,
                   shard.world - 1);
    }
    for (const Op* op : this->input().Lineage()) Examine(*op);
    OpTraits& traits = ChangeTraits();
    traits.sharding = {.is_shard = true, .shard = shard};
    traits.resume.stateless = advice_.empty();
    if (advice_.empty()) return;
    // It keeps every nth row.
    traits.order.keeps_addresses_distinct = shard.world == 1;
    traits.passes.cycle = traits.passes.cycle_if_endless = nullptr;
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override {
    const ShardSpec shard = args.ShardGivenBy(*this);
    // Version 1 kept a count of rows even for a single rank.
    const bool counts =
        shard.world > 1 || (shard_.world == args.sharding.world &&
                            (Version1Of(args) & kHadShard) != 0);
    if (advice_.empty() || !counts) {
      OpenArgs inner = args;
      inner.sharding.shard = shard;
      return OpenInputAsOwn(inner);
    }
    // A padding batch is made for this rank, and must not be dropped.
    if (args.downstream.padding_only != nullptr) return OpenInputAsOwn(args);
    if (shard.world > 1) {
      args.context.warnings().Add(
          info().name,
          fmt::format(
              "Each of the {} ranks reads all of {}, and keeps a part. {}",
              shard.world, DataName(), advice_));
    }
    return std::make_unique<EveryNthStage>(input(), shard, args);
  }

  // A state stores the rank separately, so that all ranks describe one
  // pipeline.
  std::string Arguments() const override { return ""; }
  std::optional<int64_t> EstimateLength() const override {
    const std::optional<int64_t> rows = input().EstimateLength();
    return !rows || rows == kEndless ? rows : *rows / shard_.world;
  }

  std::optional<int64_t> LengthFor(ShardSpec rank) const override {
    const std::optional<int64_t> rows = input().Length();
    if (!rows || rows == kEndless || shard_.world == 1) return rows;
    const ShardSpec shard = rank.world > 1 ? rank : shard_;
    return advice_.empty() ? input().LengthFor(shard)
                           : ShareOf(*rows, shard.rank, shard.world);
  }

 private:
  void Examine(const Op& op) {
    const std::string& name = op.info().label();
    if (op.traits().order.is_shuffle && shard_.world > 1) {
      FailArgument(
          "A shard must come before {}, or every rank would read and "
          "shuffle all the data. It may follow shuffle_global().",
          name);
    }
    if (op.traits().sharding.is_shard)
      FailArgument("The data is sharded already, by {}.", name);
    if (op.traits().source.is_queue && shard_.world > 1) {
      FailArgument(
          "Each rank has its own {}, so a shard would lose records. "
          "Give each rank its own records instead.",
          name);
    }
    if (op.traits().sharding.supported || !advice_.empty()) return;
    advice_ =
        op.inputs().empty()
            ? "That needs the same order on all of them. To avoid it, have "
              "the source give only this rank's records, and say so with "
              "shard(0, 1)."
            : fmt::format("To avoid that, put shard() before {}.", name);
  }

  ShardSpec shard_;
  std::string advice_;  // Empty if the sources can divide the data.
};

const Factory kShardFactory("shard", [](CallReader& call) {
  return call.input().Shard(call.Get<int64_t>("rank"),
                            call.Get<int64_t>("world"), call.at());
});

}  // namespace
}  // namespace internal

Dataset Dataset::Shard(int64_t rank, int64_t world, const Location& at) const {
  return internal::MakeBeforeReads<internal::ShardOp>(
      "Shard", at, op_, internal::Drops::kAnything,
      internal::ShardSpec{rank, world});
}

}  // namespace pipeline
