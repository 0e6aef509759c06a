#include "src/data/row_selection.h"

namespace pipeline::internal {
namespace {

void PrefetchPick(const RowSelection::Pick& pick) {
  const Block& block = *pick.block;
  for (size_t row = pick.row; row < pick.row + pick.count; row += 2) {
    __builtin_prefetch(&block.addresses[row]);
    if (!block.columns.empty())
      __builtin_prefetch(&block.columns.back().cells[row]);
  }
}

}  // namespace

Block RowSelection::operator()() const {
  constexpr size_t kLead = 16;
  size_t rows = 0;
  for (const Part& part : parts) rows += part.rows;
  BlockBuilder builder(schema, rows);
  for (const Part& part : parts) builder.Keep(*part.block, part.rows);
  for (size_t i = 0; i < picks.size(); ++i) {
    if (i + kLead < picks.size()) PrefetchPick(picks[i + kLead]);
    const auto [block, first, count] = picks[i];
    for (size_t row = first; row < first + count; ++row)
      builder.Append(*block, row);
  }
  Block block = builder.Finish();
  block.cursor = cursor;
  return block;
}

}  // namespace pipeline::internal
