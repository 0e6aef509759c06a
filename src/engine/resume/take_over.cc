// Working out a cycle's state from the streams of old ranks.

#include <algorithm>
#include <utility>

#include "src/engine/resume/old_rules.h"
#include "src/engine/resume/streams.h"

namespace pipeline::internal {

std::vector<OldStream> FlattenStreams(const CycleOp* cycle,
                                      const std::vector<OldStream>& streams,
                                      const Frontier& frontier) {
  std::vector<OldStream> flat;
  for (OldStream stream : streams) {
    StageState position = stream.position.Save();
    if (position.Has(kStreamsKey)) {
      const bool drained = cycle != nullptr && position.Has(kFrontierKey);
      for (OldStream& part : DecodeStreams(kStreamsKey, position,
                                           drained ? frontier.size() : 0)) {
        if (!drained && cycle != nullptr) {  // Version 1 left such streams.
          StageState old = part.position.Save();
          MarkRules(old, kBeforeDrain);
          part.position = Position::Of(std::move(old));
          part.frontier = frontier;
        }
        AddSlice(std::move(part), stream, flat);
      }
      if (!drained) continue;
      position = HandedOver(
          cycle->TakeOver({}, position.Counts(kFrontierKey, frontier.size())));
    }
    if (cycle != nullptr) MarkRules(position, kBeforeDrain);
    stream.position = Position::Of(std::move(position));
    stream.frontier = frontier;
    flat.push_back(std::move(stream));
  }
  return flat;
}

StageState StreamsState(const CycleOp* cycle,
                        const std::vector<OldStream>& streams,
                        const Frontier& frontier) {
  StageState state = EncodeStreams(kStreamsKey, streams);
  if (cycle != nullptr) state.values[kFrontierKey] = frontier;
  return state;
}

void AdvanceFrontier(Frontier& frontier, const Frontier& other) {
  for (size_t i = 0; i < frontier.size(); ++i)
    frontier[i] = std::max(frontier[i], other[i]);
}

void AddSlice(OldStream part, const OldStream& whole,
              std::vector<OldStream>& streams) {
  const auto scale = [slice = part.slice](int64_t place) {
    return static_cast<int32_t>(slice.from +
                                slice.width() * place / StreamSlice::kWhole);
  };
  part.slice = {scale(whole.slice.from), scale(whole.slice.to)};
  if (part.slice.width() > 0) streams.push_back(std::move(part));
}

Frontier FrontierOf(const Op& op, bool endless, const StageState& position) {
  const CycleOp* cycle = op.cycle(endless);
  if (cycle == nullptr) return {};
  Frontier frontier = cycle->FrontierAt({});
  if (position.Has(kFrontierKey))
    return position.Counts(kFrontierKey, frontier.size());
  if (!position.Has(kStreamsKey)) return cycle->FrontierAt(position);
  for (const StageState& stream : position.inputs)
    AdvanceFrontier(frontier, cycle->FrontierAt(stream));
  return frontier;
}

StageState TakeOver(const Op& op, bool endless,
                    const std::vector<OldStream>& streams,
                    const Frontier& frontier) {
  const CycleOp* cycle = op.cycle(endless);
  std::vector<OldStream> flat;
  for (const OldStream& stream : streams) {
    for (OldStream& part : FlattenStreams(cycle, {stream}, stream.frontier))
      flat.push_back(std::move(part));
  }
  return StreamsState(cycle, flat, frontier);
}

}  // namespace pipeline::internal
