// How a pipeline divides its data among ranks, worked out from its ops.

#ifndef PIPELINE_LOADER_SHARDING_REPORT_H_
#define PIPELINE_LOADER_SHARDING_REPORT_H_

#include "pipeline/loader.h"
#include "src/engine/op.h"

namespace pipeline::internal {

// Throws InvalidArgument if a shard divides some sources, and others have none.
Sharding ShardingOf(const Op& last);

// The shortest and the longest pass of any rank, if every rank's is known.
struct RankLengths {
  int64_t min;
  int64_t max;
};
std::optional<RankLengths> LengthsOfRanks(const Op& op);

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_SHARDING_REPORT_H_
