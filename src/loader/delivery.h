// The last step of a Loader that delivers to a GPU. Thread-safe.

#ifndef PIPELINE_LOADER_DELIVERY_H_
#define PIPELINE_LOADER_DELIVERY_H_

#include <optional>

#include "src/engine/op.h"

namespace pipeline::internal {

// Nothing for the CPU. Throws FailedPrecondition if the GPU cannot be used.
std::optional<DeviceTarget> TargetFor(const Device& device, const Op& last);

// Returns the block with its numbers on their way to the device, or with
// tombstones if that fails. Call it late, so that little device memory is idle.
BlockPtr SendToDevice(const Block& block, const DeviceTarget& target,
                      BufferPool& pool);

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_DELIVERY_H_
