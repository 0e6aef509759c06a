// The one way to make a Column. The builder chooses the layout, counts the
// bytes, and gives the column everything that must be kept alive.
//
// Rows may be set in any order, and set again. A row that is never set has no
// value, which is all that a failed row needs. A row's value is either
//
//   a view of memory that exists: SetView() and the like, with a Keep() of what
//       owns that memory, or
//   new memory from the pool: Allocate() and the like, which need nothing more.
//
// A `shape` has the size of each of the field's axes, and must fit the field.

#ifndef PIPELINE_DATA_COLUMN_BUILDER_H_
#define PIPELINE_DATA_COLUMN_BUILDER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "src/base/poison.h"
#include "src/data/column.h"

namespace pipeline::internal {

// Consecutive rows of a block. Without a block, failed rows.
struct RowRange {
  const Block* block;
  uint32_t row;
  uint32_t count;
};

// For one thread. The field must outlive it.
class ColumnBuilder {
 public:
  using Sizes = std::span<const int64_t>;

  // Starts with `rows` rows. Without a pool, it allocates from the heap.
  ColumnBuilder(const Field& field, size_t rows, BufferPool* pool = nullptr);
  // Starts with the rows of `column`, whose bytes are now read as `field`. If
  // other axes vary than before, each row needs SetShape() or SetLength().
  ColumnBuilder(const Field& field, Column column, BufferPool* pool = nullptr);

  // For a number of rows that is not known at first. Returns the new row.
  size_t AddRow() {
    if (column_.cells_.empty() || more_ > 0) {
      column_.AppendFailedRow(*field_);
      return column_.rows_ - 1;
    }
    column_.cells_.emplace_back();
    return column_.rows_++;
  }
  void ExpectRows(size_t rows) { column_.cells_.reserve(rows); }
  size_t rows() const { return column_.rows_; }
  size_t value_bytes() const { return column_.value_bytes_; }

  // `elements` are as in a Tensor, so strings are string_views.
  void SetView(size_t row, const void* elements, Sizes shape);
  // For a scalar string.
  void SetBytes(size_t row, std::string_view bytes) {
    CellOf(row) = {bytes.data(), std::ssize(bytes)};
    column_.value_bytes_ += bytes.size();
  }
  // See Column::has_unread_rows(). If it is `counted`, the row adds to
  // value_bytes() as if it had been read.
  void SetUnread(size_t row, size_t size, bool counted) {
    CellOf(row) = {nullptr, static_cast<int64_t>(size)};
    column_.has_unread_rows_ = true;
    if (counted) column_.value_bytes_ += size;
  }
  // Sets `count` rows from `row` on to views of another column's rows, from
  // `first` on. They do not add to value_bytes().
  void SetViews(size_t row, const Column& from, size_t first, size_t count) {
    if (column_.cells_.empty()) column_.MakeCells();
    Cell* cells = column_.cells_.data() + row;
    for (size_t i = 0; i < count; ++i) cells[i] = from.cell(first + i);
    if (more_ == 0) return;
    std::copy_n(from.more_sizes_.data() + first * more_, count * more_,
                column_.more_sizes_.data() + row * more_);
  }
  // Sets every row to a view. They have one shape, and are `stride` bytes
  // apart.
  void SetStrided(const void* first, ptrdiff_t stride, Sizes shape);
  // Keeping the same thing for each row costs only a comparison.
  void Keep(const Column& input) { Borrow(input.owner_, input.pinned_bytes_); }
  void Keep(const Buffer& buffer) { Borrow(buffer.owner, buffer.capacity); }
  void Keep(const Owner& owner) { Borrow(owner, 0); }

  // Returns aligned room for the row's elements, which the caller writes.
  char* Allocate(size_t row, Sizes shape);
  // Likewise for all rows, end to end, of numbers whose shape is fixed.
  char* AllocateRows();
  // Sets the row to a copy of elements, and of the strings that they point to.
  void Copy(size_t row, const void* elements, Sizes shape);
  void CopyBytes(size_t row, std::string_view bytes) {
    SetBytes(row, Store(bytes));
  }
  // Sets the row to elements in a buffer that nothing else refers to.
  void Adopt(size_t row, const void* elements, Sizes shape, const Owner& owner);

  // For a value whose size is known only once it is written: reserve room for
  // the largest that it could be, commit the bytes used, and set a view of
  // them.
  char* Reserve(size_t bytes) {
    if (room_ < Aligned(bytes) || next_ == nullptr) Grow(Aligned(bytes));
    Unpoison(next_, bytes);
    return next_;
  }
  void Commit(size_t bytes) {
    next_ += Aligned(bytes);
    room_ -= Aligned(bytes);
  }
  // Returns a copy that the column keeps alive, for a row to point to.
  std::string_view Store(std::string_view bytes) {
    char* copy = Reserve(bytes.size());
    Commit(bytes.copy(copy, bytes.size()));
    return {copy, bytes.size()};
  }

  // These change rows' sizes, and leave their data where it is. A length is the
  // size of the first variable axis, or of a scalar string.
  void SetShape(size_t row, Sizes shape);
  void SetLength(size_t row, int64_t length) { CellOf(row).length = length; }
  void Truncate(int64_t max_length);

  // Replaces the data of the first `rows` rows by objects that are `stride`
  // bytes apart. `owner` keeps those alive, and they take `bytes` on the host.
  void SetHandles(Column::Kind kind, const void* first, size_t stride,
                  size_t rows, Owner owner, size_t bytes);

  // Sets every row to a copy of that row of the block's column of this index,
  // all in one buffer.
  void CopyRows(const Block& block, size_t index);
  // Sets every row, in order, from the ranges' columns of this index.
  // Values that are no larger than a Cell are copied, and others are viewed.
  // Each of `sources` is a block to keep alive, and how many rows it gives.
  void Gather(size_t index, std::span<const RowRange> ranges,
              std::span<const RowRange> sources);

  // The builder must not be used afterwards.
  Column Finish();

 private:
  Cell& CellOf(size_t row) {
    if (column_.cells_.empty()) {
      if (column_.rows_ == 1) return column_.first_;
      column_.MakeCells();
    }
    return column_.cells_[row];
  }
  size_t Aligned(size_t bytes) const { return (bytes + slack_) & ~slack_; }
  void Borrow(const Owner& owner, size_t bytes) {
    if (owner != column_.owner_ || !owner) AddOwner(owner, bytes);
    borrows_ = true;
  }
  // `bytes` is how much it keeps alive, or 0 if that is not known.
  void AddOwner(Owner owner, size_t bytes);
  void Grow(size_t bytes);
  void UseBuffer(size_t bytes);
  // Returns the size of the row's elements in bytes.
  size_t Place(size_t row, const void* data, Sizes shape);
  template <size_t kBytes>
  void GatherValues(size_t index, std::span<const RowRange> ranges);
  void UseStrideIfContiguous();

  const Field* field_;
  BufferPool* pool_;
  size_t unit_bytes_;    // Of a row whose variable axes are all 1.
  bool varies_ = false;  // Whether a cell's length means anything.
  size_t more_ = 0;      // The variable axes after the first.
  size_t slack_ = 0;     // One less than the alignment that Reserve() keeps.
  Column column_;        // It has the latest owner.
  std::vector<Owner> earlier_owners_;
  bool borrows_ = false;  // Something else may refer to the values.
  bool knows_pinned_ = true;
  char* next_ = nullptr;  // The unused part of the latest buffer.
  size_t room_ = 0;
  size_t allocated_ = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_DATA_COLUMN_BUILDER_H_
