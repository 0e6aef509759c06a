#include "src/core/block.h"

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

void Block::AppendTombstone(const Address& address, std::exception_ptr error) {
  faults.push_back({rows(), std::move(error)});
  addresses.push_back(address);
  for (size_t i = 0; i < columns.size(); ++i) {
    columns[i].cells.emplace_back();
    columns[i].more_extents.resize(rows() * Column::MorePerRow((*schema)[i]));
  }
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
  for (size_t i = 0; i < owners_.size(); ++i) {
    const Column& column = from.columns[i];
    if (owners_[i].empty() || owners_[i].back() != column.owner) {
      owners_[i].push_back(column.owner);
    }
    block_.columns[i].bytes += column.bytes * rows / from.rows();
  }
}

void BlockBuilder::Append(const Block& from, size_t begin, size_t end) {
  for (const Fault& fault : from.faults) {
    if (fault.row >= begin && fault.row < end) {
      block_.faults.push_back({rows() + fault.row - begin, fault.error});
    }
  }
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

void BlockBuilder::Append(const Tuple& tuple) {
  block_.addresses.emplace_back();
  for (size_t i = 0; i < tuple.size(); ++i) {
    block_.columns[i].Append((*block_.schema)[i], tuple[i]);
  }
}

Block BlockBuilder::Finish() {
  for (size_t i = 0; i < owners_.size(); ++i) {
    block_.columns[i].owner = MergeOwners(std::move(owners_[i]));
  }
  return std::move(block_);
}

}  // namespace pipeline::internal
