#include "src/loader/sharding_report.h"

#include "src/base/fail.h"
#include "src/loader/state.h"
#include "src/report/stats_text.h"

namespace pipeline::internal {
namespace {

// What the shard downstream of an op does with its rows.
enum class Dealt : uint8_t { kByNoShard, kByTheUser, kBySources, kRowByRow };

void Examine(const Op& op, Dealt dealt, Sharding& sharding) {
  if (op.traits().sharding.is_shard) {
    dealt = op.shard().world == 1                    ? Dealt::kByTheUser
            : op.input().traits().sharding.supported ? Dealt::kBySources
                                                     : Dealt::kRowByRow;
  }
  for (const OpPtr& input : op.inputs()) Examine(*input, dealt, sharding);
  const bool divided = dealt == Dealt::kBySources || op.shard().world > 1;
  if (dealt == Dealt::kRowByRow ||
      (divided && op.traits().sharding.decides_assignment))
    sharding.deal.push_back(DescribeOp(op));
  else if (divided &&
           op.traits().order.is_shuffle)  // Whose window and seed may differ.
    sharding.deal.push_back(op.info().type);
  // Each rank has a queue of its own.
  if (dealt == Dealt::kByNoShard && op.inputs().empty() &&
      !op.traits().source.is_queue && sharding.unsharded.empty()) {
    sharding.unsharded = fmt::format("{} at {}:{}", op.info().name,
                                     Printable(op.info().location.file),
                                     op.info().location.line);
  }
}

}  // namespace

Sharding ShardingOf(const Op& last) {
  const ShardSpec share = last.shard();
  Sharding sharding = {.rank = share.rank, .world = share.world};
  Examine(last, Dealt::kByNoShard, sharding);
  if (share.world > 1 && !sharding.unsharded.empty()) {
    FailArgument(
        "The other sources are sharded {} ways, but {} has no shard, so every "
        "rank would get the same records from it. Give it shard(), or "
        "shard(0, 1) if you divide or replicate it yourself.",
        share.world, sharding.unsharded);
  }
  return sharding;
}

}  // namespace pipeline::internal
