#include "src/loader/sharding_report.h"

#include <algorithm>

#include "src/base/fail.h"
#include "src/base/wording.h"
#include "src/loader/state.h"

namespace pipeline::internal {
namespace {

// What assigns an op's rows to ranks, which depends on the shard downstream.
enum class AssignedBy : uint8_t { kNoShard, kUser, kSources, kEveryNthRow };

void Examine(const Op& op, AssignedBy assigned_by, Sharding& sharding) {
  if (op.traits().sharding.is_shard) {
    assigned_by = op.shard().world == 1 ? AssignedBy::kUser
                  : op.input().traits().sharding.supported
                      ? AssignedBy::kSources
                      : AssignedBy::kEveryNthRow;
  }
  for (const OpPtr& input : op.inputs()) Examine(*input, assigned_by, sharding);
  const bool divided =
      assigned_by == AssignedBy::kSources || op.shard().world > 1;
  if (assigned_by == AssignedBy::kEveryNthRow ||
      (divided && op.traits().sharding.decides_assignment)) {
    sharding.deal.push_back(DescribeOp(op));
  } else if (divided && op.traits().order.is_shuffle) {
    sharding.deal.push_back(op.info().type);  // Window and seed may differ.
  }
  // Each rank has a queue of its own.
  if (assigned_by == AssignedBy::kNoShard && op.inputs().empty() &&
      !op.traits().source.is_queue && sharding.unsharded.empty()) {
    sharding.unsharded = fmt::format("{} at {}:{}", op.info().label(),
                                     Printable(op.info().location.file),
                                     op.info().location.line);
  }
}

}  // namespace

Sharding ShardingOf(const Op& last) {
  const ShardSpec shard = last.shard();
  Sharding sharding = {.rank = shard.rank, .world = shard.world};
  Examine(last, AssignedBy::kNoShard, sharding);
  if (shard.world > 1 && !sharding.unsharded.empty()) {
    FailArgument(
        "The other sources are sharded {} ways, but {} has no shard, so every "
        "rank would get the same records from it. Give it shard(), or "
        "shard(0, 1) if you divide or replicate it yourself.",
        shard.world, sharding.unsharded);
  }
  return sharding;
}

std::optional<RankLengths> LengthsOfRanks(const Op& op) {
  const int64_t world = op.shard().world;
  RankLengths lengths = {Op::kEndless, 0};
  for (int64_t rank = 0; rank < world; ++rank) {
    const std::optional<int64_t> length = op.LengthFor({rank, world});
    if (!length) return std::nullopt;
    lengths = {std::min(lengths.min, *length), std::max(lengths.max, *length)};
  }
  return lengths;
}

}  // namespace pipeline::internal
