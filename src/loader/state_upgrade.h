// Matches the steps of a version 1 state with a pipeline that has been through
// the upgrade steps of CHANGELOG.md. A step is an op's type and arguments.

#ifndef PIPELINE_LOADER_STATE_UPGRADE_H_
#define PIPELINE_LOADER_STATE_UPGRADE_H_

#include <string>
#include <string_view>
#include <vector>

#include "src/engine/op.h"

namespace pipeline::internal {

// Rewrites each saved step that an upgrade turned into one of `ops`, and
// removes the steps that an upgrade merged into another.
void UpgradeSteps(const std::vector<const Op*>& ops,
                  std::vector<std::string>& saved);

// If the steps differ because a default has changed, returns a space and a
// sentence that names the argument needed to continue the saved run.
std::string HowToContinue(std::string_view was, const Op& op);

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_STATE_UPGRADE_H_
