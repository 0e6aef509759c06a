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

// The keys of its position, beside kDrawsKey. The lanes' positions are the
// inputs.
inline constexpr const char* kEndedKey = "ended";
inline constexpr const char* kDrawnKey = "drawn";
inline constexpr const char* kMembersKey = "members";
inline constexpr const char* kLengthsKey = "lengths";

// Adds the op's own values to a position, given the lane of the last row.
using FinishDrawState = std::function<void(StageState&, int64_t)>;

// The field whose length is counted, and along which axis.
struct CountedField {
  size_t index = 0;
  size_t axis = 0;
};

struct DrawPlan {
  struct Member {
    const Op* op;
    uint64_t branch;  // As in OpenArgs::ForBranch().
  };
  struct Lane {
    std::vector<Member> members;  // They are read one after another.
    int64_t max_open_splits;      // For its ShuffleRequest.
    int64_t peers = 0;  // For its Budget. If 0, it is the number of lanes.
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
  // If set, the weights are shares of a field's length. This finds that field
  // among the common ones.
  std::function<CountedField(const Schema&)> find_counted{};
  // If not 0, lanes never end. So one is an error if its rows have no length
  // for this many repetitions, since no other lane would get a turn.
  int64_t max_empty_trips = 0;
  // The state was saved under other weights, so its counts start again.
  bool reweighted = false;
};

// `state` is the op's own.
std::unique_ptr<Stage> OpenDraws(DrawPlan plan, const StageState& state,
                                 const OpenArgs& args);

// Adds the field for DrawPlan::source to `schema`.
SchemaPtr WithSourceField(const SchemaPtr& schema, const std::string& source);

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_ORDER_DRAW_H_
