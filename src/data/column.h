// One field of many rows. A Column keeps its values alive and hides how they
// are laid out, which is in one of two ways:
//
//   views    A Cell for each row, so rows may lie anywhere and differ in size.
//   strided  Rows of one size at equal distances, described by the first row
//            and a stride. Slicing it costs nothing for each row.
//
// Code reads a column through a ColumnView and makes one with a ColumnBuilder,
// and works with either layout. This makes texts into a field of uint8[-1]:
//
//   const ColumnView text = block.view(index);
//   ColumnBuilder ids(ids_field, block.rows(), &context.pool());
//   context.ForEachRow(block, [&](size_t row) {
//     const std::string_view in = text.bytes(row);
//     in.copy(ids.Allocate(row, std::array{std::ssize(in)}), in.size());
//   });
//   block.columns[index] = ids.Finish();
//
// Values never change once a column is finished. Copies and slices share them,
// and any number of threads may read them. A row that its block marks as failed
// has no value, and must not be read.

#ifndef PIPELINE_DATA_COLUMN_H_
#define PIPELINE_DATA_COLUMN_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "pipeline/tensor.h"
#include "src/data/buffer_pool.h"
#include "src/data/schema.h"

namespace pipeline::internal {

// Where one row's value is.
struct Cell {
  // The elements, perhaps unaligned. For a scalar string, its bytes.
  const char* data = nullptr;
  // The size of the first variable axis, if any. For a scalar string, its size.
  int64_t length = 0;
};

// The addresses of some rows, in either layout, as kernels take them.
class RowPointers {
 public:
  RowPointers() = default;
  explicit RowPointers(std::span<const Cell> cells)
      : cells_(cells.data()), size_(cells.size()) {}
  RowPointers(const void* first, size_t size, ptrdiff_t stride = 0)
      : first_(static_cast<const char*>(first)), stride_(stride), size_(size) {}

  size_t size() const { return size_; }
  const char* operator[](size_t row) const {
    return cells_ != nullptr ? cells_[row].data
                             : first_ + static_cast<ptrdiff_t>(row) * stride_;
  }
  RowPointers subspan(size_t first, size_t count) const {
    return cells_ != nullptr ? RowPointers(std::span(cells_ + first, count))
                             : RowPointers((*this)[first], count, stride_);
  }
  // Whether they are strided, and rows of this size leave no gaps.
  bool AreContiguous(size_t row_bytes) const {
    return cells_ == nullptr &&
           (size_ < 2 || std::cmp_equal(stride_, row_bytes));
  }

 private:
  const Cell* cells_ = nullptr;
  const char* first_ = nullptr;
  ptrdiff_t stride_ = 0;
  size_t size_ = 0;
};

struct Block;
class Column;

// Work on a column's values that is deferred, so that the one pass that fills a
// batch can do it. It never leaves the task that deferred it.
class DeferredWork {
 public:
  virtual ~DeferredWork() = default;
  // Returns the block's column of this index with the work done.
  virtual Column Materialize(const Block& block, size_t index,
                             BufferPool& pool) const = 0;
};

class Column {
 public:
  // What a row's data is. All but the first are handles to objects. Transfers
  // and tensors occur only on the way to a GPU, after every stage that reads
  // values. Unread files go only to a stage that asks for them.
  enum class Kind : uint8_t {
    kElements,
    kStagedTransfers,
    kTensors,
    kUnreadFiles
  };

  // One row, which takes over a tensor that nothing else refers to.
  static Column Of(const Field& field, const Tensor& tensor);

  size_t rows() const { return rows_; }
  Kind kind() const { return kind_; }
  // Roughly, the size of the values, and the size of their cells.
  size_t value_bytes() const { return value_bytes_; }
  size_t cell_bytes() const { return cells_.size() * sizeof(Cell); }
  // The size of all buffers that it keeps alive, or 0 if that is not known.
  size_t pinned_bytes() const { return pinned_bytes_; }
  // Whether the first row is all of a buffer that nothing else refers to, so
  // that the user can be given it without a copy.
  bool is_exclusive() const { return exclusive_; }
  // Whether some rows may be records that are still in their files. Such a row
  // has a length but no data. See src/engine/reorder/late_reads.h.
  bool has_unread_rows() const { return has_unread_rows_; }
  // For something that points into the values, and must outlive the column.
  const Owner& shared_values() const { return owner_; }

  // While work is deferred, the field and the rows' shapes describe what the
  // values will be, and the rows' data is still the work's input.
  const std::shared_ptr<const DeferredWork>& deferred() const {
    return deferred_;
  }
  void Defer(std::shared_ptr<const DeferredWork> work) {
    deferred_ = std::move(work);
  }

  // Some of the rows, without copying values.
  Column Slice(size_t begin, size_t end) const;
  void AppendFailedRow(const Field& field);

 private:
  friend class ColumnBuilder;
  friend class ColumnView;

  Cell cell(size_t row) const {
    if (!cells_.empty()) return cells_[row];
    return {first_.data + static_cast<ptrdiff_t>(row) * stride_, first_.length};
  }
  // Changes the strided layout into views.
  void MakeCells();

  size_t rows_ = 0;
  std::vector<Cell> cells_;  // Empty in the strided layout.
  Cell first_;               // These two are the strided layout.
  ptrdiff_t stride_ = 0;
  // The sizes of the second and later variable axes, row after row.
  std::vector<int64_t> more_sizes_;
  Owner owner_;
  size_t value_bytes_ = 0;
  size_t pinned_bytes_ = 0;
  bool exclusive_ = false;
  bool has_unread_rows_ = false;
  Kind kind_ = Kind::kElements;
  std::shared_ptr<const DeferredWork> deferred_;
};

// Reads a column as the values of a field. It is only two pointers, so both
// must outlive it.
class ColumnView {
 public:
  ColumnView(const Field& field, const Column& column)
      : field_(&field), column_(&column) {}

  const Field& field() const { return *field_; }
  const Column& column() const { return *column_; }

  // The row's elements in a Tensor's order, perhaps unaligned.
  const char* data(size_t row) const { return column_->cell(row).data; }
  // The value of a scalar string.
  std::string_view bytes(size_t row) const {
    const Cell cell = column_->cell(row);
    return {cell.data, static_cast<size_t>(cell.length)};
  }
  // One element of an array, or a scalar number. Strings are string_views.
  template <typename T>
  T value(size_t row, size_t index = 0) const {
    T element;
    std::memcpy(&element, data(row) + index * sizeof(T), sizeof(T));
    return element;
  }
  // The object of a row, if the column's kind is one of handles.
  template <typename T>
  T& handle(size_t row) const {
    return *reinterpret_cast<T*>(const_cast<char*>(data(row)));
  }

  // The row's size on one axis. Axis 0 of a scalar string counts its bytes.
  int64_t length(size_t row, size_t axis = 0) const {
    const Shape& shape = field_->shape;
    if (!shape.empty() && shape[axis] >= 0) return shape[axis];
    return axis == 0 ? column_->cell(row).length : InnerLength(row, axis);
  }
  // Raises each of `lengths`, one for each of the first rows, to at least
  // length(row, axis).
  void RaiseToLengths(size_t axis, std::span<int64_t> lengths) const;
  // Writes the row's size on each of the field's axes.
  void GetShape(size_t row, int64_t* shape) const {
    for (size_t axis = 0; axis < field_->shape.size(); ++axis)
      shape[axis] = length(row, axis);
  }
  Shape shape(size_t row) const;
  // How many elements the row has.
  size_t size(size_t row) const;

  // AreContiguous() tells whether all rows can be read as one range.
  RowPointers pointers() const;

  // A tensor that may be written to without changing any other.
  Tensor ToTensor(size_t row, BufferPool* pool = nullptr) const;

  // Throws Internal unless the column is sound, and has `rows` rows. Verify()
  // of a Block also checks the rows' values.
  void Verify(size_t rows) const;

 private:
  int64_t InnerLength(size_t row, size_t axis) const;

  const Field* field_;
  const Column* column_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_DATA_COLUMN_H_
