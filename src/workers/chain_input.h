// The op that stands in for a chain's input in a worker. So a worker needs
// neither the Dataset's files nor its arrays.

#ifndef PIPELINE_WORKERS_CHAIN_INPUT_H_
#define PIPELINE_WORKERS_CHAIN_INPUT_H_

#include <string>

#include "src/engine/op.h"

namespace pipeline::internal {

// All that the ops of a chain ask of this input, for the call "chain_input".
std::string DescribeChainInput(const Op& input);

}  // namespace pipeline::internal

#endif  // PIPELINE_WORKERS_CHAIN_INPUT_H_
