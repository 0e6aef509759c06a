#include "src/engine/open_args.h"

#include "src/base/random.h"
#include "src/engine/op.h"
#include "src/engine/resume/old_rules.h"

namespace pipeline::internal {

OpenArgs OpenArgs::ForLater() const {
  static const auto& start = *new StageState;
  return WithState(start);
}

OpenArgs OpenArgs::WithoutShuffle(const StageState& input_state) const {
  OpenArgs args = WithState(input_state);
  args.order.shuffle.reset();
  return args;
}

OpenArgs OpenArgs::ForBranch(const StageState& input_state,
                             uint64_t branch) const {
  OpenArgs args = WithState(input_state);
  if (auto& shuffle = args.order.shuffle)
    shuffle->key = Hash({shuffle->key, branch});
  args.order.branch = Hash({order.branch, branch});
  return args;
}

OpenArgs OpenArgs::ForRereading(int64_t rows,
                                std::optional<ShuffleRequest> shuffle) const {
  const auto input_state =
      std::make_shared<const StageState>(StateForRereading(*this, rows));
  OpenArgs args = WithState(*input_state);
  args.own_state = input_state;
  args.order.shuffle = shuffle;
  if (rows > 0) args.resume.rereading = true;
  return args;
}

uint64_t OpenArgs::AssignmentKey() const {
  return Hash({static_cast<uint64_t>(order.epoch), order.branch});
}

std::optional<uint64_t> OpenArgs::AssignmentKeyIfAny() const {
  if (!order.shuffle || order.shuffle->keeps_assignment ||
      sharding.shard.world == 1)
    return std::nullopt;
  return AssignmentKey();
}

ShardSpec OpenArgs::ShardGivenBy(const Op& op) const {
  const std::optional<ShardSpec> own = op.traits().sharding.shard;
  if (!own) return sharding.shard;
  return own->world == sharding.world ? sharding.acting_as.value_or(*own)
                                      : *own;
}

void OpenArgs::SetShardGivenBy(const Op& op, ShardSpec given) {
  if (op.traits().sharding.shard) {
    sharding.acting_as = given;
  } else {
    sharding.shard = given;
  }
}

}  // namespace pipeline::internal
