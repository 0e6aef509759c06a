#include "src/collate/runs.h"

namespace pipeline::internal {

size_t CountRows(const Runs& runs) {
  size_t rows = 0;
  for (const Run& run : runs) rows += run.size();
  return rows;
}

Block Collect(const Runs& runs, SchemaPtr schema) {
  BlockBuilder builder(std::move(schema), CountRows(runs));
  for (const Run& run : runs) {
    builder.Keep(*run.block, run.size());
    builder.Append(*run.block, run.begin, run.end);
  }
  return builder.Finish();
}

Column ViewField(const Runs& runs, const Field& field, size_t index) {
  if (runs.size() == 1 && runs[0].block)
    return runs[0].block->columns[index].Slice(runs[0].begin, runs[0].end);
  ColumnBuilder column(field, CountRows(runs));
  size_t row = 0;
  for (const Run& run : runs) {
    if (run.block) {
      column.SetViews(row, run.block->columns[index], run.begin, run.size());
    } else {
      column.SetView(row, run.tuple[index].data(), run.tuple[index].shape());
    }
    row += run.size();
  }
  return column.Finish();
}

}  // namespace pipeline::internal
