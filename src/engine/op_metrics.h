// The statistics of mixes' inputs. They come from positions, and so count what
// the loop has been given, and not what was read ahead.

#ifndef PIPELINE_ENGINE_OP_METRICS_H_
#define PIPELINE_ENGINE_OP_METRICS_H_

#include <algorithm>
#include <numeric>
#include <vector>

#include "src/engine/op.h"

namespace pipeline::internal {

inline bool HasMix(const Op& last) {
  return last.FindInLineage([](const OpTraits& op) {
    return !op.stats.mix_inputs.empty();
  }) != nullptr;
}

// `stats` has its ops already.
inline void ReportMixes(const Op& last, const std::vector<MixTally>& tallies,
                        LoaderStats& stats) {
  for (const Op* op : last.Lineage()) {
    std::vector<MixInputStats> inputs = op->traits().stats.mix_inputs;
    if (inputs.empty()) continue;
    for (const MixTally& tally : tallies) {
      if (tally.op != op) continue;
      const int64_t total = std::reduce(tally.rows.begin(), tally.rows.end());
      for (size_t i = 0; i < inputs.size() && total > 0; ++i) {
        inputs[i].records = tally.rows[i];
        inputs[i].share =
            static_cast<double>(tally.rows[i]) / static_cast<double>(total);
        inputs[i].repeats = std::max<int64_t>(tally.trips[i] - 1, 0);
      }
    }
    for (OpStats& each : stats.ops) {
      if (each.name == op->info().name) each.mixed = inputs;
    }
  }
}

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_OP_METRICS_H_
