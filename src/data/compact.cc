#include "src/data/compact.h"

#include <algorithm>
#include <span>
#include <vector>

#include "src/data/tensors.h"

namespace pipeline::internal {
namespace {

std::span<const std::string_view> ViewsOfCell(const Cell& cell, size_t count) {
  return {reinterpret_cast<const std::string_view*>(cell.data), count};
}

void CompactColumn(const Field& field, const std::vector<Fault>& faults,
                   Column& column, BufferPool& pool) {
  // Of each row: its bytes if it is one string, and otherwise its elements.
  std::vector<size_t> counts(column.cells.size());
  Shape shape(field.shape.size());
  auto fault = faults.begin();
  for (size_t row = 0; row < counts.size(); ++row) {
    if (fault != faults.end() && fault->row == row) {
      ++fault;
    } else if (IsScalarString(field)) {
      counts[row] = column.cells[row].extent;
    } else {
      column.GetShape(field, row, shape.data());
      counts[row] = ElementCount(shape);
    }
  }

  const bool has_views = IsString(field.dtype) && !IsScalarString(field);
  const size_t unit = IsScalarString(field) ? 1 : DTypeSize(field.dtype);
  const auto bytes_of = [&](size_t row) {
    if (!has_views) return counts[row] * unit;
    constexpr size_t kAlignment = alignof(std::string_view);
    const size_t bytes =
        StringCopyBytes(ViewsOfCell(column.cells[row], counts[row]));
    return (bytes + kAlignment - 1) / kAlignment * kAlignment;
  };
  size_t total = 0;
  for (size_t row = 0; row < counts.size(); ++row) total += bytes_of(row);

  const Buffer buffer = pool.Allocate(total);
  char* next = buffer.data;
  for (size_t row = 0; row < counts.size(); ++row) {
    Cell& cell = column.cells[row];
    const size_t bytes = bytes_of(row);
    if (has_views) {
      CopyStrings(ViewsOfCell(cell, counts[row]), next);
    } else {
      std::copy_n(cell.data, bytes, next);
    }
    if (counts[row] == 0 && IsScalarString(field)) cell.extent = 0;
    cell.data = next;
    next += bytes;
  }
  column.owner = buffer.owner;
  column.bytes = total;
  column.pinned = IsScalarString(field) ? buffer.capacity : 0;
}

}  // namespace

void Compact(Block& block, BufferPool& pool) {
  for (size_t i = 0; i < block.columns.size(); ++i) {
    Column& column = block.columns[i];
    if (column.holds == Column::Holds::kElements && !column.exclusive &&
        !column.pending)
      CompactColumn((*block.schema)[i], block.faults, column, pool);
  }
}

}  // namespace pipeline::internal
