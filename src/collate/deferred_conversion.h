// Casts, flips, normalising and erasing that wait until a batch is filled.
// There they need no pass over the values of their own, and a GPU can do them.

#ifndef PIPELINE_COLLATE_DEFERRED_CONVERSION_H_
#define PIPELINE_COLLATE_DEFERRED_CONVERSION_H_

#include <cstddef>

#include "kernels/backend.h"
#include "src/data/block.h"

namespace pipeline::internal {

// The column's deferred conversion, or null.
const Conversion* DeferredConversion(const Column& column);
// Replaces the column's deferred conversion.
void Defer(Column& column, Conversion conversion);

// Whether the back end can do the column's deferred conversion, if it has one.
bool CanFill(const Backend& backend, const ColumnView& column);

// Returns a conversion of a uint8 column for the caller to add to. Deferred
// flips are kept in it, and any other deferred conversion is materialized
// first.
Conversion ConversionOfPixels(Block& block, size_t index, BufferPool& pool);

}  // namespace pipeline::internal

#endif  // PIPELINE_COLLATE_DEFERRED_CONVERSION_H_
