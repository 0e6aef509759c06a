// The column that a decoder makes, in which each row has its own shape.

#ifndef PIPELINE_STAGES_COMMON_DECODED_COLUMN_H_
#define PIPELINE_STAGES_COMMON_DECODED_COLUMN_H_

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "src/data/block.h"

namespace pipeline::internal {

class DecodedColumn {
 public:
  explicit DecodedColumn(const Field& field) : field_(&field) {}

  // In the order of rows, leaving out tombstones. Without an `owner`, the data
  // lies in the column that this replaces.
  void Set(size_t row, const void* data, std::span<const int64_t> shape,
           Owner owner = nullptr) {
    Reach(row);
    column_.Append(*field_, static_cast<const char*>(data), shape);
    size_t bytes = DTypeSize(field_->dtype);
    for (const int64_t size : shape) bytes *= size;
    column_.bytes += bytes;
    borrows_ |= owner == nullptr;
    if (owner) owners_.push_back(std::move(owner));
  }

  void Replace(Block& block, size_t field) {
    Reach(block.rows());
    if (borrows_) owners_.push_back(block.columns[field].owner);
    column_.exclusive = block.rows() == 1 && !borrows_;
    column_.owner = MergeOwners(std::move(owners_));
    block.columns[field] = std::move(column_);
  }

 private:
  void Reach(size_t rows) {
    column_.cells.resize(rows);
    column_.more_extents.resize(rows * Column::MorePerRow(*field_));
  }

  const Field* field_;
  Column column_;
  std::vector<Owner> owners_;
  bool borrows_ = false;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_COMMON_DECODED_COLUMN_H_
