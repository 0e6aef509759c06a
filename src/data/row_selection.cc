#include "src/data/row_selection.h"

namespace pipeline::internal {

Block RowSelection::operator()() const {
  constexpr size_t kLead = 16;
  size_t rows = 0;
  for (const Part& part : parts) rows += part.rows;
  BlockBuilder builder(schema, rows);
  for (const Part& part : parts) builder.Keep(*part.block, part.rows);
  for (size_t i = 0; i < picks.size(); ++i) {
    if (i + kLead < picks.size()) {
      const Pick& later = picks[i + kLead];
      __builtin_prefetch(&later.block->addresses[later.row]);
    }
    const auto [block, first, count] = picks[i];
    count == 1 ? builder.Append(*block, first)
               : builder.Append(*block, first, first + count);
  }
  Block block = builder.Finish();
  block.cursor = cursor;
  return block;
}

}  // namespace pipeline::internal
