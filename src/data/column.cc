#include "src/data/column.h"

#include <algorithm>

#include "src/base/fail.h"
#include "src/data/column_builder.h"
#include "src/data/tensors.h"

namespace pipeline::internal {

Column Column::Of(const Field& field, const Tensor& tensor) {
  ColumnBuilder builder(field, 1);
  builder.Adopt(0, tensor.data(), tensor.shape(), tensor.owner());
  return builder.Finish();
}

Column Column::Slice(size_t begin, size_t end) const {
  Column slice;
  if (begin == end) return slice;
  slice.rows_ = end - begin;
  if (cells_.empty()) {
    slice.first_ = cell(begin);
    slice.stride_ = stride_;
  } else {
    slice.cells_.assign(cells_.data() + begin, cells_.data() + end);
  }
  if (!more_sizes_.empty()) {
    const size_t more = more_sizes_.size() / rows_;
    slice.more_sizes_.assign(more_sizes_.data() + begin * more,
                             more_sizes_.data() + end * more);
  }
  slice.owner_ = owner_;
  slice.value_bytes_ = value_bytes_ * slice.rows_ / rows_;
  slice.pinned_bytes_ = pinned_bytes_;
  slice.exclusive_ = exclusive_ && end == 1;
  slice.has_unread_rows_ = has_unread_rows_;
  slice.kind_ = kind_;
  return slice;
}

void Column::AppendFailedRow(const Field& field) {
  MakeCells();
  cells_.resize(++rows_);
  more_sizes_.resize(rows_ * (std::max<size_t>(VariableAxes(field), 1) - 1));
}

void Column::MakeCells() {
  if (!cells_.empty()) return;
  cells_.resize(rows_, first_);
  for (size_t row = 1; row < rows_ && stride_ != 0; ++row)
    cells_[row].data += static_cast<ptrdiff_t>(row) * stride_;
}

int64_t ColumnView::InnerLength(size_t row, size_t axis) const {
  const int64_t* shape = field_->shape.data();
  const size_t earlier = std::count(shape, shape + axis, -1);
  if (earlier == 0) return column_->cell(row).length;
  return column_->more_sizes_[row * (VariableAxes(*field_) - 1) + earlier - 1];
}

void ColumnView::RaiseToLengths(size_t axis, std::span<int64_t> lengths) const {
  if (axis == 0 && !column_->cells_.empty() &&
      (field_->shape.empty() || field_->shape[0] < 0)) {
    const Cell* cell = column_->cells_.data();
    for (int64_t& each : lengths) each = std::max(each, cell++->length);
    return;
  }
  for (size_t row = 0; row < lengths.size(); ++row)
    lengths[row] = std::max(lengths[row], length(row, axis));
}

Shape ColumnView::shape(size_t row) const {
  Shape sizes(field_->shape.size());
  GetShape(row, sizes.data());
  return sizes;
}

size_t ColumnView::size(size_t row) const {
  size_t count = 1;
  for (size_t axis = 0; axis < field_->shape.size(); ++axis)
    count *= length(row, axis);
  return count;
}

RowPointers ColumnView::pointers() const {
  if (!column_->cells_.empty()) return RowPointers(column_->cells_);
  return {column_->first_.data, column_->rows_, column_->stride_};
}

Tensor ColumnView::ToTensor(size_t row, BufferPool* pool) const {
  if (column_->kind_ == Column::Kind::kTensors) return handle<Tensor>(row);
  if (IsScalarString(*field_)) {
    const std::string_view text = bytes(row);
    return CopyToTensor(field_->dtype, {}, &text, nullptr);
  }
  if (!column_->exclusive_)
    return CopyToTensor(field_->dtype, shape(row), data(row), pool);
  return {field_->dtype, shape(row), const_cast<char*>(data(row)),
          column_->owner_};
}

void ColumnView::Verify(size_t rows) const {
  const size_t more = std::max<size_t>(VariableAxes(*field_), 1) - 1;
  if (column_->rows_ != rows || column_->more_sizes_.size() != rows * more ||
      (!column_->cells_.empty() && column_->cells_.size() != rows) ||
      (column_->exclusive_ && !column_->owner_)) {
    Fail(Code::kInternal, "The column of {} is not one of {} such rows.",
         FieldString(*field_), rows);
  }
}

}  // namespace pipeline::internal
