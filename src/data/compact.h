// Frees a few rows from the large buffers that they are views of.

#ifndef PIPELINE_DATA_COMPACT_H_
#define PIPELINE_DATA_COMPACT_H_

#include "src/data/block.h"

namespace pipeline::internal {

// Copies each column's values into one buffer of just their size, and lets go
// of what it held before.
void Compact(Block& block, BufferPool& pool);

}  // namespace pipeline::internal

#endif  // PIPELINE_DATA_COMPACT_H_
