#include "src/data/column_builder.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "src/data/block.h"
#include "src/data/tensors.h"

namespace pipeline::internal {

ColumnBuilder::ColumnBuilder(const Field& field, size_t rows, BufferPool* pool)
    : field_(&field), pool_(pool), unit_bytes_(DTypeSize(field.dtype)) {
  for (const int64_t size : field.shape) {
    if (size >= 0) {
      unit_bytes_ *= size;
    } else if (std::exchange(varies_, true)) {
      ++more_;
    }
  }
  if (IsScalarString(field)) {
    unit_bytes_ = 1;
    varies_ = true;
  } else if (IsString(field.dtype)) {
    slack_ = alignof(std::string_view) - 1;
  }
  column_.rows_ = rows;
  column_.more_sizes_.resize(rows * more_);
}

ColumnBuilder::ColumnBuilder(const Field& field, Column column,
                             BufferPool* pool)
    : ColumnBuilder(field, 0, pool) {
  column_ = std::move(column);
  column_.more_sizes_.resize(column_.rows_ * more_);
  borrows_ = true;
  knows_pinned_ = column_.pinned_bytes_ > 0;
}

void ColumnBuilder::SetShape(size_t row, Sizes shape) {
  size_t seen = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (field_->shape[axis] >= 0) continue;
    (seen == 0 ? CellOf(row).length
               : column_.more_sizes_[row * more_ + seen - 1]) = shape[axis];
    ++seen;
  }
}

size_t ColumnBuilder::Place(size_t row, const void* data, Sizes shape) {
  Cell& cell = CellOf(row);
  cell.data = static_cast<const char*>(data);
  size_t bytes = unit_bytes_;
  if (more_ > 0) SetShape(row, shape);
  // Backwards, so that the first variable axis gives the length.
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (field_->shape[axis] < 0) bytes *= cell.length = shape[axis];
  }
  column_.value_bytes_ += bytes;
  return bytes;
}

void ColumnBuilder::SetView(size_t row, const void* elements, Sizes shape) {
  const auto* strings = static_cast<const std::string_view*>(elements);
  if (IsScalarString(*field_)) return SetBytes(row, *strings);
  const size_t bytes = Place(row, elements, shape);
  for (size_t i = 0; slack_ > 0 && i < bytes / sizeof(std::string_view); ++i)
    column_.value_bytes_ += strings[i].size();
}

void ColumnBuilder::SetStrided(const void* first, ptrdiff_t stride,
                               Sizes shape) {
  const size_t rows = column_.rows_;
  if (IsString(field_->dtype) || varies_) {
    const RowPointers pointers(first, rows, stride);
    for (size_t row = 0; row < rows; ++row) SetView(row, pointers[row], shape);
    return;
  }
  column_.cells_.clear();
  column_.first_.data = static_cast<const char*>(first);
  column_.stride_ = stride;
  column_.value_bytes_ = rows * unit_bytes_;
}

char* ColumnBuilder::Allocate(size_t row, Sizes shape) {
  const size_t bytes = Place(row, nullptr, shape);
  char* room = Reserve(bytes);
  Commit(bytes);
  CellOf(row).data = room;
  return room;
}

char* ColumnBuilder::AllocateRows() {
  const size_t bytes = column_.rows_ * unit_bytes_;
  UseBuffer(bytes);
  char* room = Reserve(bytes);
  Commit(bytes);
  SetStrided(room, static_cast<ptrdiff_t>(unit_bytes_), field_->shape);
  return room;
}

void ColumnBuilder::Copy(size_t row, const void* elements, Sizes shape) {
  const auto* first = static_cast<const std::string_view*>(elements);
  if (IsScalarString(*field_)) return CopyBytes(row, *first);
  size_t count = 1;
  for (const int64_t size : shape) count *= size;
  if (!IsString(field_->dtype)) {
    std::copy_n(static_cast<const char*>(elements),
                count * DTypeSize(field_->dtype), Allocate(row, shape));
    return;
  }
  const size_t bytes = StringCopyBytes({first, count});
  char* copy = Reserve(bytes);
  CopyStrings({first, count}, copy);
  Commit(bytes);
  SetView(row, copy, shape);
}

void ColumnBuilder::Adopt(size_t row, const void* elements, Sizes shape,
                          const Owner& owner) {
  SetView(row, elements, shape);
  AddOwner(owner, 0);
}

void ColumnBuilder::Truncate(int64_t max_length) {
  column_.first_.length = std::min(column_.first_.length, max_length);
  for (Cell& cell : column_.cells_)
    cell.length = std::min(cell.length, max_length);
}

void ColumnBuilder::SetHandles(Column::Kind kind, const void* first,
                               size_t stride, size_t rows, Owner owner,
                               size_t bytes) {
  for (size_t row = 0; row < rows; ++row)
    CellOf(row).data = static_cast<const char*>(first) + row * stride;
  column_.kind_ = kind;
  column_.owner_ = std::move(owner);
  column_.value_bytes_ = bytes;
  borrows_ = true;
}

void ColumnBuilder::AddOwner(Owner owner, size_t bytes) {
  knows_pinned_ &= bytes > 0;
  column_.pinned_bytes_ = knows_pinned_ ? column_.pinned_bytes_ + bytes : 0;
  if (!owner) return;
  if (column_.owner_) earlier_owners_.push_back(std::move(column_.owner_));
  column_.owner_ = std::move(owner);
  column_.exclusive_ = false;
}

// Guesses that the other rows are like this one, and at least doubles the
// total.
void ColumnBuilder::Grow(size_t bytes) {
  constexpr size_t kMaxShared = size_t{64} << 10;
  const size_t guess = std::max(bytes * column_.rows_, allocated_);
  UseBuffer(std::max(bytes, std::min(guess, kMaxShared)));
}

void ColumnBuilder::UseBuffer(size_t bytes) {
  Buffer buffer = AllocateBuffer(bytes, pool_);
  next_ = buffer.data;
  room_ = buffer.capacity;
  allocated_ += room_;
  Poison(next_, room_);
  AddOwner(std::move(buffer.owner), std::max<size_t>(room_, 1));
}

void ColumnBuilder::CopyRows(const Block& block, size_t index) {
  const ColumnView from = block.view(index);
  const bool is_text = IsScalarString(*field_);
  if (!varies_ && slack_ == 0 && block.faults.empty()) {
    const RowRange all = {&block, 0, static_cast<uint32_t>(block.rows())};
    if (unit_bytes_ > 0) return GatherValues<0>(index, {&all, 1});
  }
  size_t total = 0;
  for (size_t row = 0; row < block.rows(); ++row) {
    if (block.FaultAt(row) != nullptr) continue;
    const auto* strings =
        reinterpret_cast<const std::string_view*>(from.data(row));
    total += is_text      ? from.bytes(row).size()
             : slack_ > 0 ? Aligned(StringCopyBytes({strings, from.size(row)}))
                          : from.size(row) * DTypeSize(field_->dtype);
  }
  UseBuffer(total);
  Shape shape(field_->shape.size());
  for (size_t row = 0; row < block.rows(); ++row) {
    if (block.FaultAt(row) != nullptr) continue;
    from.GetShape(row, shape.data());
    is_text ? CopyBytes(row, from.bytes(row))
            : Copy(row, from.data(row), shape);
  }
}

// `kBytes` is the size of a row, or 0 for any size.
template <size_t kBytes>
void ColumnBuilder::GatherValues(size_t index,
                                 std::span<const RowRange> ranges) {
  const size_t bytes = kBytes > 0 ? kBytes : unit_bytes_;
  char* out = AllocateRows();
  for (const auto [block, first, count] : ranges) {
    if (block != nullptr) {
      const Column& from = block->columns[index];
      if (count == 1) {
        std::memcpy(out, from.cell(first).data, bytes);
      } else if (from.cells_.empty() && std::cmp_equal(from.stride_, bytes)) {
        std::memcpy(out, from.cell(first).data, count * bytes);
      } else {
        for (size_t i = 0; i < count; ++i)
          std::memcpy(out + i * bytes, from.cell(first + i).data, bytes);
      }
    }
    out += count * bytes;
  }
}

// Its loops are so short that the cache misses of many rows overlap.
void ColumnBuilder::Gather(size_t index, std::span<const RowRange> ranges,
                           std::span<const RowRange> sources) {
  if (!sources.empty()) column_.kind_ = sources[0].block->columns[index].kind_;
  if (!varies_ && unit_bytes_ - 1 < sizeof(Cell) && slack_ == 0 &&
      column_.kind_ == Column::Kind::kElements) {
    if (unit_bytes_ == 4) return GatherValues<4>(index, ranges);
    if (unit_bytes_ == 8) return GatherValues<8>(index, ranges);
    return GatherValues<0>(index, ranges);
  }
  column_.MakeCells();
  Cell* const cells = column_.cells_.data();
  size_t row = 0;
  for (const auto [block, first, count] : ranges) {
    if (block != nullptr && count == 1 && more_ == 0) {
      cells[row] = block->columns[index].cell(first);
    } else if (block != nullptr) {
      SetViews(row, block->columns[index], first, count);
    }
    row += count;
  }
  for (const RowRange& source : sources) {
    const Column& from = source.block->columns[index];
    Keep(from);
    column_.has_unread_rows_ |= from.has_unread_rows_;
    column_.value_bytes_ += from.value_bytes_ * source.count / from.rows_;
  }
}

void ColumnBuilder::UseStrideIfContiguous() {
  const std::vector<Cell>& cells = column_.cells_;
  if (cells.empty() || cells[0].data == nullptr || more_ > 0) return;
  const Cell first = cells[0];
  const size_t stride = unit_bytes_ * (varies_ ? first.length : 1);
  auto next = reinterpret_cast<uintptr_t>(first.data);
  for (const Cell cell : cells) {
    if (reinterpret_cast<uintptr_t>(cell.data) != next ||
        cell.length != first.length) {
      return;
    }
    next += stride;
  }
  column_.first_ = first;
  column_.stride_ = static_cast<ptrdiff_t>(stride);
  column_.cells_ = std::vector<Cell>();
}

Column ColumnBuilder::Finish() {
  UseStrideIfContiguous();
  if (column_.rows_ == 1 && !borrows_ && column_.owner_) {
    // What does not begin a buffer is copied, so that the user's is aligned.
    const auto data = reinterpret_cast<uintptr_t>(column_.cell(0).data);
    column_.exclusive_ = data != 0 && data % kBufferAlignment == 0;
  }
  if (!earlier_owners_.empty()) {
    earlier_owners_.push_back(std::move(column_.owner_));
    column_.owner_ = MergeOwners(std::move(earlier_owners_));
  }
  return std::move(column_);
}

}  // namespace pipeline::internal
