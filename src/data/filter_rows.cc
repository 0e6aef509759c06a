#include "src/data/filter_rows.h"

namespace pipeline::internal {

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
