// `infeed verify --follow`: checks the files that a manifest names.

#ifndef PIPELINE_CLI_FOLLOW_H_
#define PIPELINE_CLI_FOLLOW_H_

#include "cli/subcommands.h"

namespace pipeline::cli {

// Adds to `result`, which is that of the manifest itself.
void FollowPaths(const Input& input, const VerifyOptions& options,
                 Verification& result);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_FOLLOW_H_
