#include "src/engine/resume/held_rows.h"

#include <algorithm>
#include <utility>

#include "src/engine/resume/history.h"
#include "src/engine/resume/old_rules.h"

namespace pipeline::internal {
namespace {

using RepeatPaths = std::vector<std::vector<int64_t>>;

// The path of each number of the cycle's frontier. They are sorted.
RepeatPaths PathsOfFrontier(const CycleOp& cycle) {
  const auto* mix = dynamic_cast<const MixingOp*>(&cycle);
  if (mix == nullptr) return RepeatPaths(1);
  RepeatPaths paths;
  for (size_t i = 0; i < mix->inputs().size(); ++i) {
    const CycleOp* inner = mix->CycleOfInput(i);
    if (inner == nullptr) continue;
    for (std::vector<int64_t>& path : PathsOfFrontier(*inner)) {
      path.insert(path.begin(), static_cast<int64_t>(i));
      paths.push_back(std::move(path));
    }
  }
  return paths;
}

}  // namespace

std::vector<BegunTrips> BegunTripsOf(const StageState& position) {
  if (!position.Has(kBegunKey)) return {};
  const std::vector<int64_t>& numbers =
      position.Counts(kBegunKey, position.List(kBegunKey).size());
  std::vector<BegunTrips> trips;
  for (auto next = numbers.begin(); next != numbers.end();) {
    const int64_t length = *next++;
    if (length >= numbers.end() - next)
      FailState("the trips that have begun are cut short");
    trips.push_back({std::vector<int64_t>(next, next + length), next[length]});
    next += length + 1;
  }
  return trips;
}

void SetBegunTrips(const std::vector<BegunTrips>& trips, StageState& position) {
  position.values.erase(kBegunKey);
  for (const BegunTrips& each : trips) {
    std::vector<int64_t>& numbers = position.values[kBegunKey];
    numbers.push_back(std::ssize(each.path));
    numbers.insert(numbers.end(), each.path.begin(), each.path.end());
    numbers.push_back(each.count);
  }
}

const CycleOp* CycleBehind(const Op& input, const OpenArgs& args) {
  // A mix that began its pass in version 1 does not run on into the next.
  return input.cycle(args.order.passes == Op::kEndless &&
                     args.resume.version1 == 0 && !HasVersion1(args.state));
}

void NoteHeldRows(const CycleOp& cycle, const StageState& after,
                  StageState& position) {
  const Frontier first = cycle.FrontierAt(position.Input());
  const Frontier last = cycle.FrontierAt(after);
  if (first == last) return;
  RepeatPaths paths = PathsOfFrontier(cycle);
  std::vector<BegunTrips> trips;
  for (size_t i = 0; i < last.size(); ++i) {
    if (last[i] > first[i]) trips.push_back({std::move(paths[i]), last[i]});
  }
  SetBegunTrips(trips, position);
}

void AdvanceByHeldRows(const CycleOp& cycle, const StageState& position,
                       const StageState* own, Frontier& frontier) {
  RepeatPaths paths;
  for (const StageState* stage = &position;
       stage != own && !stage->inputs.empty(); stage = stage->inputs.data()) {
    for (const BegunTrips& trips : BegunTripsOf(*stage)) {
      if (paths.empty()) paths = PathsOfFrontier(cycle);
      const auto found = std::ranges::lower_bound(paths, trips.path);
      if (found == paths.end() || *found != trips.path)
        FailState("a trip has begun in an input that is not there");
      int64_t& count = frontier[found - paths.begin()];
      count = std::max(count, trips.count);
    }
  }
}

}  // namespace pipeline::internal
