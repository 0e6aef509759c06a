// Works out Loader::sharding(): how a pipeline divides its data among ranks.

#ifndef PIPELINE_LOADER_SHARDING_REPORT_H_
#define PIPELINE_LOADER_SHARDING_REPORT_H_

#include "pipeline/loader.h"
#include "src/engine/op.h"

namespace pipeline::internal {

// Throws InvalidArgument if a shard divides some sources, and others have none.
Sharding ShardingOf(const Op& last);

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_SHARDING_REPORT_H_
