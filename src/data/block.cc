#include "src/data/block.h"

#include <algorithm>
#include <span>
#include <utility>

namespace pipeline::internal {
namespace {

template <typename T>
void AppendRange(std::vector<T>& to, const std::vector<T>& from, size_t begin,
                 size_t end) {
  to.insert(to.end(), from.data() + begin, from.data() + end);
}

}  // namespace

const SchemaPtr& NoFields() {
  static const auto& none = *new SchemaPtr(std::make_shared<const Schema>());
  return none;
}

Element Block::ToElement(size_t row) const {
  Tuple tensors;
  tensors.reserve(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    tensors.push_back(columns[i].ToTensor((*schema)[i], row));
  }
  return {schema, std::move(tensors)};
}

size_t Block::bytes() const {
  size_t total = rows() * (sizeof(Address) + columns.size() * sizeof(Cell));
  for (const Column& column : columns) total += column.bytes;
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
  for (size_t i = 0; i < columns.size(); ++i) {
    columns[i].cells.emplace_back();
    columns[i].more_extents.resize(rows() * Column::MorePerRow((*schema)[i]));
  }
}

void Block::FailEveryRow(const std::exception_ptr& error) {
  Block failed(NoFields());
  for (size_t row = 0; row < rows(); ++row) {
    const Fault* fault = NextFault(row);
    failed.AppendTombstone(addresses[row], fault != nullptr && fault->row == row
                                               ? *fault
                                               : Fault{.error = error});
  }
  failed.cursor = cursor;
  *this = std::move(failed);
}

Block Tombstone(std::exception_ptr error) {
  Block block(NoFields());
  block.AppendTombstone({}, {.error = std::move(error)});
  return block;
}

Block Slice(const Block& block, size_t begin, size_t end) {
  if (end - begin == block.rows()) return block;
  BlockBuilder builder(block.schema, end - begin);
  builder.Keep(block, end - begin);
  builder.Append(block, begin, end);
  Block slice = builder.Finish();
  slice.cursor = MakeCursor([cursor = block.cursor, begin](size_t row) {
    return Position{cursor, begin + row}.Save();
  });
  return slice;
}

BlockBuilder::BlockBuilder(SchemaPtr schema, size_t expected_rows)
    : block_(std::move(schema)),
      owners_(block_.columns.size()),
      simple_(std::all_of(
          block_.schema->begin(), block_.schema->end(),
          [](const Field& field) { return VariableAxes(field) < 2; })) {
  block_.addresses.reserve(expected_rows);
  for (Column& column : block_.columns) column.cells.reserve(expected_rows);
}

void BlockBuilder::Keep(const Block& from, size_t rows) {
  if (from.columns.empty() || rows == 0) return;
  for (size_t i = 0; i < owners_.size(); ++i) {
    const Column& column = from.columns[i];
    if (owners_[i].empty() || owners_[i].back() != column.owner) {
      size_t& pinned = block_.columns[i].pinned;
      const bool known =
          column.pinned > 0 && (pinned > 0 || owners_[i].empty());
      pinned = known ? pinned + column.pinned : 0;
      owners_[i].push_back(column.owner);
    }
    block_.columns[i].exclusive = column.exclusive;
    block_.columns[i].holds = column.holds;
    block_.columns[i].bytes += column.bytes * rows / from.rows();
  }
}

void BlockBuilder::Append(const Block& from, size_t begin, size_t end) {
  for (const Fault* fault = from.NextFault(begin);
       fault != nullptr && fault->row < end;
       fault = from.NextFault(fault->row + 1)) {
    if (from.columns.empty()) {
      block_.AppendTombstone(from.addresses[fault->row], *fault);
    } else {
      block_.faults.emplace_back(*fault).row = rows() + fault->row - begin;
    }
  }
  if (from.columns.empty()) return;
  AppendRange(block_.addresses, from.addresses, begin, end);
  for (size_t i = 0; i < block_.columns.size(); ++i) {
    Column& column = block_.columns[i];
    AppendRange(column.cells, from.columns[i].cells, begin, end);
    if (simple_) continue;
    const size_t more = Column::MorePerRow((*block_.schema)[i]);
    AppendRange(column.more_extents, from.columns[i].more_extents, begin * more,
                end * more);
  }
}

Block BlockBuilder::Finish() {
  for (size_t i = 0; i < owners_.size(); ++i) {
    // A batch that is only passed along is still handed out without a copy.
    block_.columns[i].exclusive &= rows() == 1;
    block_.columns[i].owner = MergeOwners(std::move(owners_[i]));
  }
  return std::move(block_);
}

}  // namespace pipeline::internal
