#include "src/stages/user/own_columns.h"

namespace pipeline {
namespace internal {
namespace {

void CheckElementType(const Field& field, DType used) {
  if (used == field.dtype || (IsString(used) && IsString(field.dtype))) return;
  FailMisuse("The transform takes the field {} for {}.", FieldString(field),
             DTypeName(used));
}

}  // namespace

void CheckLiveRow(const Block& block, size_t row) {
  if (row < block.rows() && block.FaultAt(row) == nullptr) return;
  FailMisuse("The transform uses row {}, which ForEachRow() does not give it.",
             row);
}

OwnInput::OwnInput(const Block& block, size_t index, BufferPool& pool)
    : block_(&block), index_(index), field_(&(*block.schema)[index]) {
  const ColumnView in = block.view(index);
  if (IsScalarString(*field_)) strings_.resize(block.rows());
  uintptr_t address_bits = 0;
  for (size_t row = 0; row < block.rows(); ++row) {
    if (block.FaultAt(row) != nullptr) continue;
    if (!strings_.empty()) strings_[row] = in.bytes(row);
    address_bits |= reinterpret_cast<uintptr_t>(in.data(row));
  }
  if (IsString(field_->dtype) || address_bits % DTypeSize(field_->dtype) == 0)
    return;
  ColumnBuilder copy(*field_, block.rows(), &pool);
  copy.CopyRows(block, index);
  aligned_ = copy.Finish();
}

size_t OwnOutput::Prepare(size_t row, DType dtype, ShapeView shape) {
  constexpr int64_t kMaxElements = int64_t{1} << 48;
  CheckElementType(*field_, dtype);
  if (row >= *rows_) {
    FailMisuse("The transform writes output row {} of {}, but there are {}.",
               row, Quote(field_->name), *rows_);
  }
  bool fits = shape.size() == field_->shape.size();
  int64_t size = 1;
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    const int64_t fixed = field_->shape[axis];
    fits = shape[axis] >= 0 && (fixed < 0 || shape[axis] == fixed) &&
           !__builtin_mul_overflow(size, shape[axis], &size);
  }
  if (!fits || size > kMaxElements) {
    FailMisuse("The transform writes the shape {} to the field {}.",
               ShapeString({shape.begin(), shape.end()}), FieldString(*field_));
  }
  CatchUp();
  written_[row] = 1;
  return size;
}

void OwnOutput::CatchUp() {
  while (builder_.rows() < *rows_) builder_.AddRow();
  written_.resize(*rows_);
}

Column OwnOutput::Finish() {
  CatchUp();
  return builder_.Finish();
}

}  // namespace internal

const Field& ColumnReader::field() const { return *input_->field_; }

int64_t ColumnReader::dim(size_t row, size_t axis) const {
  internal::CheckLiveRow(*input_->block_, row);
  if (axis >= field().shape.size()) {
    internal::FailMisuse("The field {} has no axis {}.",
                         internal::FieldString(field()), axis);
  }
  return input_->view().length(row, axis);
}

const void* ColumnReader::Elements(size_t row, DType dtype,
                                   size_t& size) const {
  internal::CheckLiveRow(*input_->block_, row);
  internal::CheckElementType(field(), dtype);
  size = field().shape.empty() ? 1 : input_->view().size(row);
  if (!input_->strings_.empty()) return &input_->strings_[row];
  return input_->view().data(row);
}

const void* ColumnReader::OnlyElement(size_t row, DType dtype) const {
  size_t size = 0;
  const void* element = Elements(row, dtype, size);
  if (size != 1) {
    internal::FailMisuse(
        "The transform takes the field {} for a scalar, but it has {} values.",
        internal::FieldString(field()), size);
  }
  return element;
}

const Field& ColumnWriter::field() const { return output_->field(); }

void* ColumnWriter::Room(size_t row, DType dtype, ShapeView shape,
                         size_t& size) const {
  size = output_->Prepare(row, dtype, shape);
  return output_->builder_.Allocate(row, shape);
}

void ColumnWriter::Copy(size_t row, DType dtype, const void* values,
                        size_t size, ShapeView shape) const {
  if (output_->Prepare(row, dtype, shape) != size) {
    output_->written_[row] = 0;
    internal::FailMisuse(
        "The transform writes {} values to {} as the shape {}.", size,
        internal::Quote(field().name),
        ShapeString({shape.begin(), shape.end()}));
  }
  output_->builder_.Copy(row, values, shape);
}

}  // namespace pipeline
