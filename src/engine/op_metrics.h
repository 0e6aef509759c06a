// Connects ops and blocks to the meters of src/metrics.

#ifndef PIPELINE_ENGINE_OP_METRICS_H_
#define PIPELINE_ENGINE_OP_METRICS_H_

#include <memory>
#include <vector>

#include "src/engine/op.h"

namespace pipeline::internal {

// A profile with a meter for each op of the lineage.
std::shared_ptr<Profile> MakeProfile(const Op& last, bool trace);
// The op's meter, or null if this thread's time is not being tracked.
OpMeter* MeterOf(const Op& op);
// Adds the block's bytes, and its rows that are no tombstones.
void CountRows(const Block& block, OpMeter& meter);

bool HasMix(const Op& last);
// Adds the statistics of each mix's inputs to `stats`, which has its ops. The
// tallies come from positions, so they count nothing that was only read ahead.
void ReportMixes(const Op& last, const std::vector<MixTally>& tallies,
                 LoaderStats& stats);

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_OP_METRICS_H_
