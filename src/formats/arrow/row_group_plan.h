// Which rows of a table a rank reads, and which of them together. It follows
// from the footers and the number of a mix's inputs, and saved states depend on
// it.

#ifndef PIPELINE_FORMATS_ARROW_ROW_GROUP_PLAN_H_
#define PIPELINE_FORMATS_ARROW_ROW_GROUP_PLAN_H_

#include <vector>

#include "src/formats/arrow/row_group.h"

namespace pipeline::internal {

// The rounds of a pass. A round's spans take turns, and those of one row group
// share its decoding. No span and no round is empty.
std::vector<std::vector<RowSpan>> PlanRounds(const ArrowOp& op,
                                             const OpenArgs& args);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_ARROW_ROW_GROUP_PLAN_H_
