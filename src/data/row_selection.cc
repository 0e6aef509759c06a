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

void KeepRows(Block& block, std::vector<uint32_t> kept, BufferPool& pool) {
  if (kept.size() == block.rows()) return;
  BlockBuilder builder(block.schema, kept.size());
  builder.Keep(block, kept.size());
  for (const uint32_t row : kept) builder.Append(block, row);
  Block result = builder.Finish();
  // A few rows are copied, so that a window downstream pins no large buffers.
  if (kept.size() * 2 < block.rows()) Compact(result, pool);
  result.cursor =
      MakeCursor([cursor = block.cursor, kept = std::move(kept)](size_t row) {
        return Position{cursor, kept[row]}.Save();
      });
  block = std::move(result);
}

}  // namespace pipeline::internal
