// Checks the offsets in an array that comes straight from a file, where
// ArrowValues would trust them.

#ifndef PIPELINE_FORMATS_ARROW_ARROW_BOUNDS_H_
#define PIPELINE_FORMATS_ARROW_ARROW_BOUNDS_H_

#include <cstdint>

#include "src/formats/arrow/arrow_values.h"

namespace pipeline::internal {

// Whether these items, and all that they hold, lie within the array's buffers.
// It relies on the arrays' lengths, and on the last offset of bytes.
bool IsInBounds(const ArrowType& type, const ArrowArray& array, int64_t begin,
                int64_t end);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_ARROW_ARROW_BOUNDS_H_
