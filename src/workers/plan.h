// Decides which ops run on which workers, and joins neighbours into chains.

#ifndef PIPELINE_WORKERS_PLAN_H_
#define PIPELINE_WORKERS_PLAN_H_

#include <map>
#include <memory>
#include <vector>

#include "pipeline/internal/workers.h"
#include "src/engine/placement.h"

namespace pipeline::internal {

// Null unless the op is portable.
inline const PortableOp* AsPortable(const Op& op) {
  return dynamic_cast<const PortableOp*>(&op);
}

// The ops that are applied to get the rows of `last` from those of `input`. The
// others in between have their work done by a later one.
std::vector<const Op*> StepsBetween(const Op& input, const Op& last);

// For the Loader of `last`, whose `profile` learns which ops have workers.
std::shared_ptr<const Placement> PlaceOnWorkers(
    const Op& last, std::map<int, std::shared_ptr<Workers>> workers,
    UnpackError unpack_error, Profile& profile);

}  // namespace pipeline::internal

#endif  // PIPELINE_WORKERS_PLAN_H_
