// Casts, flips and normalisations that wait for the fill, where they cost no
// pass of their own, and can be done by a GPU.

#ifndef PIPELINE_COLLATE_DEFERRED_CONVERSION_H_
#define PIPELINE_COLLATE_DEFERRED_CONVERSION_H_

#include <cstddef>

#include "kernels/backend.h"
#include "src/data/block.h"

namespace pipeline::internal {

// The column's pending conversion, or null.
const Conversion* DeferredConversion(const Column& column);
// Replaces it.
void Defer(Column& column, Conversion conversion);

// For a uint8 column: a conversion to add to, which so far at most flips. Any
// other is done first.
Conversion ConversionOfPixels(Block& block, size_t index, BufferPool& pool);

}  // namespace pipeline::internal

#endif  // PIPELINE_COLLATE_DEFERRED_CONVERSION_H_
