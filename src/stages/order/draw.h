// The stage that draws each row from one of several lanes, by weight. It runs a
// mix, and a concatenate under a shuffle.

#ifndef PIPELINE_STAGES_ORDER_DRAW_H_
#define PIPELINE_STAGES_ORDER_DRAW_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "src/engine/op.h"
#include "src/stages/order/common_fields.h"
#include "src/stages/order/weights.h"

namespace pipeline::internal {

// The keys of its position. The lanes' positions are the inputs.
inline constexpr const char* kDrawsKey = "draws";
inline constexpr const char* kEndedKey = "ended";
inline constexpr const char* kDrawnKey = "drawn";
inline constexpr const char* kMembersKey = "members";

// Adds the op's own values to a position, given how many rows each lane gave.
using FinishDrawState =
    std::function<void(StageState&, const std::vector<int64_t>&)>;

struct DrawPlan {
  struct Member {
    const Op* op;
    uint64_t branch;  // As in OpenArgs::ForBranch().
  };
  struct Lane {
    std::vector<Member> members;  // They are read one after another.
    int64_t max_open_splits;      // For its ShuffleRequest.
  };

  std::vector<Lane> lanes;
  Weights weights;
  CommonFields fields;
  uint64_t key = 0;
  bool ends_with_first = false;
  int64_t passes = 1;  // For each lane's OpenArgs.
  // If set, the lanes are endless repeats. Whenever one begins a repetition,
  // this gets how many each has finished, and says whether the pass is over.
  std::function<bool(const std::vector<int64_t>&)> is_over{};
  // If not empty, a new int64 field of this name holds the lane's index.
  std::string source{};
  FinishDrawState finish{};
};

// `state` is the op's own.
std::unique_ptr<Stage> OpenDraws(DrawPlan plan, const StageState& state,
                                 const OpenArgs& args);

// Adds the field for DrawPlan::source to `schema`.
SchemaPtr WithSourceField(const SchemaPtr& schema, const std::string& source);

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_ORDER_DRAW_H_
