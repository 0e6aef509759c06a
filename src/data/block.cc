#include "src/data/block.h"

#include <algorithm>
#include <utility>

#include "src/base/fail.h"

namespace pipeline::internal {

Element Block::ToElement(size_t row, BufferPool* pool) const {
  Tuple tensors;
  tensors.reserve(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    tensors.push_back(view(i).ToTensor(row, pool));
  }
  return {schema, std::move(tensors)};
}

size_t Block::bytes() const {
  size_t total = rows() * sizeof(Address);
  for (const Column& column : columns)
    total += column.value_bytes() + column.cell_bytes();
  return total;
}

const Fault* Block::NextFault(size_t row) const {
  const auto found = std::partition_point(
      faults.begin(), faults.end(),
      [row](const Fault& fault) { return fault.row < row; });
  return found == faults.end() ? nullptr : &*found;
}

void Block::AppendTombstone(const Address& address, Fault fault) {
  fault.row = rows();
  faults.push_back(std::move(fault));
  addresses.push_back(address);
  for (size_t i = 0; i < columns.size(); ++i)
    columns[i].AppendFailedRow((*schema)[i]);
}

void Block::FailEveryRow(const std::exception_ptr& error) {
  Block failed(NoFields());
  for (size_t row = 0; row < rows(); ++row) {
    const Fault* fault = FaultAt(row);
    failed.AppendTombstone(addresses[row],
                           fault != nullptr ? *fault : Fault{.error = error});
  }
  failed.cursor = cursor;
  *this = std::move(failed);
}

void Block::Materialize(size_t field, BufferPool& pool) {
  if (const auto work = columns[field].deferred())
    columns[field] = work->Materialize(*this, field, pool);
}

void Block::Verify() const {
  bool sound = columns.size() == schema->size() &&
               (faults.empty() || faults.back().row < rows());
  for (size_t i = 0; sound && i < columns.size(); ++i) {
    const ColumnView column = view(i);
    column.Verify(rows());
    if (columns[i].has_unread_rows()) continue;
    for (size_t row = 0; row < rows(); ++row) {
      sound &= column.data(row) != nullptr || FaultAt(row) != nullptr ||
               (IsScalarString(column.field()) ? column.bytes(row).empty()
                                               : column.size(row) == 0);
    }
  }
  if (!sound) Fail(Code::kInternal, "A block lacks a column or a value.");
}

Block Tombstone(std::exception_ptr error) {
  Block block(NoFields());
  block.AppendTombstone({}, {.error = std::move(error)});
  return block;
}

Block Slice(const Block& block, size_t begin, size_t end) {
  if (end - begin == block.rows()) return block;
  Block slice(block.schema);
  slice.addresses.assign(block.addresses.data() + begin,
                         block.addresses.data() + end);
  for (size_t i = 0; i < slice.columns.size(); ++i)
    slice.columns[i] = block.columns[i].Slice(begin, end);
  for (const Fault* fault = block.NextFault(begin);
       fault != nullptr && fault->row < end;
       fault = block.NextFault(fault->row + 1)) {
    slice.faults.emplace_back(*fault).row -= begin;
  }
  slice.cursor = MakeCursor([cursor = block.cursor, begin](size_t row) {
    return Position{cursor, begin + row}.Save();
  });
  return slice;
}

void Compact(Block& block, BufferPool& pool) {
  for (size_t i = 0; i < block.columns.size(); ++i) {
    const Column& column = block.columns[i];
    if (column.kind() != Column::Kind::kElements || column.is_exclusive() ||
        column.deferred() || column.has_unread_rows()) {
      continue;
    }
    ColumnBuilder copy((*block.schema)[i], block.rows(), &pool);
    copy.CopyRows(block, i);
    block.columns[i] = copy.Finish();
  }
}

BlockBuilder::BlockBuilder(SchemaPtr schema, size_t expected_rows)
    : block_(std::move(schema)) {
  block_.addresses.reserve(expected_rows);
}

void BlockBuilder::Append(const Block& from, size_t begin, size_t end) {
  const size_t first = rows();
  const auto add = [&](const Block* block, size_t row, size_t count) {
    if (count == 0) return;
    ranges_.push_back(
        {block, static_cast<uint32_t>(row), static_cast<uint32_t>(count)});
  };
  size_t next = begin;
  for (const Fault* fault = from.NextFault(begin);
       fault != nullptr && fault->row < end; fault = from.NextFault(next)) {
    block_.faults.emplace_back(*fault).row = first + fault->row - begin;
    add(&from, next, fault->row - next);
    add(nullptr, 0, 1);
    next = fault->row + 1;
  }
  add(&from, next, end - next);
  block_.addresses.insert(block_.addresses.end(), from.addresses.data() + begin,
                          from.addresses.data() + end);
}

Block BlockBuilder::Finish() {
  const bool is_slice = ranges_.size() == 1 && ranges_[0].block != nullptr;
  for (size_t i = 0; i < block_.columns.size(); ++i) {
    if (is_slice) {
      const auto [from, first, count] = ranges_[0];
      block_.columns[i] = from->columns[i].Slice(first, first + count);
    } else {
      ColumnBuilder column((*block_.schema)[i], rows());
      column.Gather(i, ranges_, sources_);
      block_.columns[i] = column.Finish();
    }
  }
  return std::move(block_);
}

}  // namespace pipeline::internal
