// Counts the lines before an offset, for an error's message.

#ifndef PIPELINE_FORMATS_LINES_LINE_NUMBERS_H_
#define PIPELINE_FORMATS_LINES_LINE_NUMBERS_H_

#include "src/readers/offset_numbers.h"

namespace pipeline::internal {

// Its marks are where lines end.
OffsetNumbers LineNumbers(const SourceOp& source);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_LINES_LINE_NUMBERS_H_
