// Going on with another number of ranks. Each old rank's stream of elements is
// finished from its exact state, by one new rank or by a few that share it.
//
// A stream that never ends is drained instead: it gives only what its last
// stages still hold, as in a window. The mix or repeat that made it endless
// then takes over from all old ranks' states. Each of its inputs finishes the
// trips that any old rank has begun, on the old shares, and is then dealt anew.

#ifndef PIPELINE_ENGINE_RESUME_STREAMS_H_
#define PIPELINE_ENGINE_RESUME_STREAMS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "src/base/stream_slice.h"
#include "src/engine/op.h"
#include "src/loader/state.h"

namespace pipeline::internal {

// For each endless repeat that feeds a CycleOp: the first of its trips through
// the data that no rank has begun.
using Frontier = std::vector<int64_t>;

// What is left of one old rank's pass over the data, or a portion of that.
struct OldStream {
  int64_t round = 0;
  ShardSpec shard{};
  StreamSlice slice{};
  int64_t passed = 0;  // Elements, since it was first dealt.
  Position position{};
  Frontier frontier{};  // Where it ends, if it is endless.
};

// A mix or an endless repeat.
class CycleOp : public Op {
 public:
  // Of one rank, at `position`, which is this op's or that of one downstream.
  virtual Frontier FrontierAt(const StageState& position) const = 0;
  // Its state for finishing `streams`, which have its positions, and for then
  // going on from `frontier`.
  virtual StageState TakeOver(const std::vector<OldStream>& streams,
                              const Frontier& frontier) const = 0;

 protected:
  using Op::Op;
};

// Streams as part of a state: their numbers under `key`, and their positions as
// its inputs. Each has a frontier of `width` numbers.
StageState EncodeStreams(const char* key,
                         const std::vector<OldStream>& streams);
std::vector<OldStream> DecodeStreams(const char* key, const StageState& state,
                                     size_t width);
// The stage that gives their elements. Its states have no more than that.
std::unique_ptr<Stage> OpenStreams(const char* key, const Op& op,
                                   std::vector<OldStream> streams,
                                   const OpenArgs& args);
// For a CycleOp under OpenArgs::drain: notes its state, and gives nothing.
std::unique_ptr<Stage> OpenDrained(const OpenArgs& args);
// What `whole` keeps of `part`, which is some of what its rank had to give.
// Nothing is added if that is none of it.
void AddSlice(OldStream part, const OldStream& whole,
              std::vector<OldStream>& streams);

// For the input of a mix, which was opened through WithStreams(): as the two
// methods of CycleOp. An op that is not endless has an empty frontier.
Frontier FrontierOf(const Op& op, bool endless, const StageState& position);
StageState TakeOver(const Op& op, bool endless,
                    const std::vector<OldStream>& streams,
                    const Frontier& frontier);

// The state from which the rank `shard` goes on. `states` has one for each old
// rank, in order. `endless` is as for Op::cycle().
LoaderState AssignStreams(const Op& op, bool endless,
                          const std::vector<LoaderState>& states,
                          ShardSpec shard);

// The same as `op`, but it can also be opened at such a position.
OpPtr WithStreams(OpPtr op);

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_RESUME_STREAMS_H_
