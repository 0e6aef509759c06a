#include "src/engine/open_args.h"

#include "src/base/random.h"
#include "src/engine/op.h"
#include "src/engine/resumed.h"

namespace pipeline::internal {

OpenArgs OpenArgs::ForInput(const StageState& input_state) const {
  OpenArgs args = PassingOn(input_state);
  args.shuffling.reset();
  return args;
}

OpenArgs OpenArgs::ForBranch(const StageState& input_state,
                             uint64_t branch) const {
  OpenArgs args = PassingOn(input_state);
  if (args.shuffling) args.shuffling->key = Hash({args.shuffling->key, branch});
  args.stream = Hash({stream, branch});
  return args;
}

OpenArgs OpenArgs::ForRereading(
    int64_t rows, std::optional<Shuffling> input_shuffling) const {
  const auto input_state =
      std::make_shared<const StageState>(StateForRereading(*this, rows));
  OpenArgs args = PassingOn(*input_state);
  args.own_state = input_state;
  args.shuffling = input_shuffling;
  args.rereading = rereading || rows > 0;
  return args;
}

uint64_t OpenArgs::AssignmentKey() const {
  return Hash({static_cast<uint64_t>(epoch), stream});
}

std::optional<uint64_t> OpenArgs::AssignmentKeyIfAny() const {
  if (!shuffling || shuffling->keeps_assignment || share.world == 1)
    return std::nullopt;
  return AssignmentKey();
}

ShardSpec OpenArgs::ShardGivenBy(const Op& op) const {
  const std::optional<ShardSpec> own = op.ShardedAs();
  if (!own) return share;
  return own->world == world ? acting_as.value_or(*own) : *own;
}

void OpenArgs::SetShardGivenBy(const Op& op, ShardSpec given) {
  if (op.ShardedAs()) {
    acting_as = given;
  } else {
    share = given;
  }
}

}  // namespace pipeline::internal
