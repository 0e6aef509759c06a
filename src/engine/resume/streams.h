// Resuming on another number of ranks.
//
// A stream is what is left of one old rank's pass. It is finished from its
// exact state, by one new rank or by a few that each keep a slice of it.
//
// A stream that never ends is drained instead: it gives only the rows that its
// last stages still hold, such as a shuffle's window. The mix or repeat that
// made it endless, its cycle, then takes over from the states of all old ranks.
// Each input of the cycle finishes every repetition that an old rank has begun,
// with the old shards, and is only then sharded among the new ranks.

#ifndef PIPELINE_ENGINE_RESUME_STREAMS_H_
#define PIPELINE_ENGINE_RESUME_STREAMS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "src/base/stream_slice.h"
#include "src/engine/op.h"

namespace pipeline::internal {

// The keys of a position that holds streams. It has a frontier if they are to
// be drained, which says where this rank continues afterwards.
inline constexpr const char* kStreamsKey = "streams";
inline constexpr const char* kFrontierKey = "frontier";
// After the number of ranks changes, an endless repeat's state holds the old
// ranks' streams under this key. Its link is then the one that follows them.
inline constexpr const char* kSharesKey = "shares";

// For each endless repeat that feeds a cycle: the first repetition that no rank
// has begun.
using Frontier = std::vector<int64_t>;

struct OldStream {
  int64_t round = 0;
  ShardSpec shard{};    // The old rank.
  StreamSlice slice{};  // Which of its elements this rank keeps.
  int64_t passed = 0;   // Elements, since it was first assigned to a new rank.
  Position position{};
  Frontier frontier{};  // Where it ends, if it is endless.
};

// A mix or a repeat.
class CycleOp : public Op {
 public:
  // One rank's frontier. `position` is this op's, or that of an op downstream.
  virtual Frontier FrontierAt(const StageState& position) const = 0;
  // The state from which this op finishes `streams`, whose positions are its
  // own, and then continues from `frontier`.
  virtual StageState TakeOver(const std::vector<OldStream>& streams,
                              const Frontier& frontier) const = 0;

 protected:
  using Op::Op;
};

// An op that gives what `op` does, and also opens at a position with streams.
OpPtr WithStreams(OpPtr op);
// CycleOp's two methods, for any op that is opened through WithStreams(). One
// that has no cycle has an empty frontier. `endless` is as for Op::cycle().
Frontier FrontierOf(const Op& op, bool endless, const StageState& position);
StageState TakeOver(const Op& op, bool endless,
                    const std::vector<OldStream>& streams,
                    const Frontier& frontier);

// The stage that gives the streams' elements. Its states are EncodeStreams().
std::unique_ptr<Stage> OpenStreams(const char* key, const Op& op,
                                   std::vector<OldStream> streams,
                                   const OpenArgs& args);
// For a cycle that is opened with `resume.drain`: stores its state there, and
// gives no rows.
std::unique_ptr<Stage> OpenDrained(const OpenArgs& args);

// A state has the streams' numbers under `key`, and their positions as its
// inputs. Each stream's frontier has `width` numbers.
StageState EncodeStreams(const char* key,
                         const std::vector<OldStream>& streams);
std::vector<OldStream> DecodeStreams(const char* key, const StageState& state,
                                     size_t width);
// Whether the position has streams under `key` that several ranks share.
bool SharesStreams(const StageState& position, const char* key);
// The position for WithStreams(). `cycle` is null unless they are endless.
StageState StreamsState(const CycleOp* cycle,
                        const std::vector<OldStream>& streams,
                        const Frontier& frontier);
// The position at which every stage starts afresh, but the cycle is at `own`.
inline StageState HandedOver(StageState own) {
  return {{{StageState::kHandover, {}}}, {std::move(own)}};
}

// An old rank may itself have been finishing streams. This replaces such a
// stream with those. Endless streams that have no frontier yet get `frontier`.
std::vector<OldStream> FlattenStreams(const CycleOp* cycle,
                                      const std::vector<OldStream>& streams,
                                      const Frontier& frontier);
// `part` is a stream within `whole`. Appends what `whole`'s slice keeps of it,
// if anything.
void AddSlice(OldStream part, const OldStream& whole,
              std::vector<OldStream>& streams);
// Raises each number to at least the other's.
void AdvanceFrontier(Frontier& frontier, const Frontier& other);

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_RESUME_STREAMS_H_
