#include "src/collate/fill.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "kernels/pad.h"
#include "src/base/fail.h"
#include "src/collate/deferred_conversion.h"
#include "src/data/tensors.h"

namespace pipeline::internal {
namespace {

Shape Stacked(size_t rows, Shape shape) {
  shape.insert(shape.begin(), static_cast<int64_t>(rows));
  return shape;
}

}  // namespace

Padding Padding::Default(const Field& field) {
  return {field.shape, Tensor(field.dtype, {})};
}

FieldFill::FieldFill(const ColumnView& column, size_t rows,
                     const Padding& padding)
    : field_(column.field()),
      padding_(padding),
      column_(column),
      rows_(column.pointers().subspan(0, rows)),
      rank_(field_.shape.size()),
      row_shapes_(rows * rank_),
      padded_(padding.shape) {
  if (rank_ == 1) column.RaiseToLengths(0, row_shapes_);
  for (size_t row = 0; rank_ > 1 && row < rows; ++row)
    column.GetShape(row, &row_shapes_[row * rank_]);
  for (size_t axis = 0; axis < rank_; ++axis) {
    if (padded_[axis] >= 0) continue;
    int64_t largest = 0;
    for (size_t i = axis; i < row_shapes_.size(); i += rank_)
      largest = std::max(largest, row_shapes_[i]);
    const int64_t beyond = largest % padding_.multiple_of;
    padded_[axis] = largest + (beyond > 0 ? padding_.multiple_of - beyond : 0);
  }
}

std::optional<size_t> FieldFill::FirstMisfit() const {
  if (padding_.shape == field_.shape) return std::nullopt;
  for (size_t i = 0; i < row_shapes_.size(); ++i) {
    if (row_shapes_[i] > padded_[i % rank_]) return i / rank_;
  }
  return std::nullopt;
}

bool FieldFill::NeedsPadding() const {
  for (size_t i = 0; i < row_shapes_.size(); ++i) {
    if (row_shapes_[i] < padded_[i % rank_]) return true;
  }
  return false;
}

// In doubles, since a product of sizes can overflow any integer.
double FieldFill::CheckedBytes(
    double before, size_t batch_rows, int64_t limit,
    const std::function<std::string(size_t)>& name_row) const {
  const auto volume = [](const Shape& shape) {
    return std::accumulate(shape.begin(), shape.end(), 1.0,
                           [](double product, int64_t size) {
                             return product * static_cast<double>(size);
                           });
  };
  const double bytes =
      before + static_cast<double>(batch_rows) *
                   static_cast<double>(DTypeSize(field_.dtype)) *
                   volume(padded_);
  if (bytes <= static_cast<double>(limit)) return bytes;
  std::string cause;
  if (NeedsPadding()) {
    size_t largest = 0;
    for (size_t row = 1; row < rows_.size(); ++row) {
      if (volume(RowShape(row)) > volume(RowShape(largest))) largest = row;
    }
    cause = fmt::format(" The largest is {}, with the shape {}.",
                        name_row(largest), ShapeString(RowShape(largest)));
  }
  Fail(Code::kResourceExhausted,
       "With {} rows of the field {} padded to {}, the batch would take {:.0f} "
       "bytes, which is over the limit of {}.{} Truncate or filter out the "
       "longest records, use smaller batches, or raise {}.",
       batch_rows, Quote(field_.name), ShapeString(padded_), bytes, limit,
       cause, Option("max_batch_bytes"));
}

Shape FieldFill::RowShape(size_t row) const {
  const int64_t* first = row_shapes_.data() + row * rank_;
  return {first, first + rank_};
}

Filled FieldFill::Values(size_t batch_rows, const FillContext& context,
                         bool scattered) const {
  if (IsString(field_.dtype)) {
    return {Strings(Stacked(batch_rows, padded_), context.pool)};
  }
  return context.Fill(
      {{rows_, row_shapes_, padded_, batch_rows, padding_.side, scattered},
       field_.dtype,
       padding_.value.data(),
       DeferredConversion(column_.column())});
}

// Pads the views and then copies their bytes, so that the batch keeps no input
// alive. A large batch shares the column's buffers instead, if it uses half of
// them or more.
Tensor FieldFill::Strings(Shape shape, BufferPool& pool) const {
  const auto batch_rows = static_cast<size_t>(shape[0]);
  Tensor padded = AllocateTensor(field_.dtype, shape, &pool);
  auto* views = static_cast<std::string_view*>(padded.data());
  if (rank_ == 0) {
    std::uninitialized_fill_n(views, batch_rows,
                              padding_.value.scalar<std::string_view>());
    for (size_t row = 0; row < rows_.size(); ++row)
      views[row] = column_.bytes(row);
    constexpr size_t kMinShared = size_t{256} << 10;
    const size_t pinned = column_.column().pinned_bytes();
    if (pinned >= kMinShared &&
        pinned <= 2 * StringCopyBytes({views, batch_rows})) {
      return {field_.dtype, std::move(shape), views,
              MergeOwners({padded.owner(), column_.column().shared_values(),
                           padding_.value.owner()})};
    }
  } else {
    PadRows({rows_, row_shapes_, padded_, batch_rows, padding_.side},
            DTypeSize(field_.dtype), padding_.value.data(), views);
  }
  return CopyToTensor(field_.dtype, std::move(shape), views, &pool);
}

std::vector<int64_t> FieldFill::OnVariableAxes(
    const std::vector<int64_t>& sizes) const {
  std::vector<int64_t> kept;
  kept.reserve(sizes.size());
  for (size_t first = 0; first < sizes.size(); first += rank_) {
    for (size_t axis = 0; axis < rank_; ++axis) {
      if (field_.shape[axis] < 0) kept.push_back(sizes[first + axis]);
    }
  }
  return kept;
}

Tensor FieldFill::Lengths(size_t batch_rows) const {
  const auto axes = static_cast<int64_t>(VariableAxes(field_));
  std::vector<int64_t> lengths = OnVariableAxes(row_shapes_);
  lengths.resize(batch_rows * axes);
  return Tensor::Of(lengths, Stacked(batch_rows, Shape(axes > 1, axes)));
}

Filled FieldFill::Mask(size_t batch_rows, const FillContext& context) const {
  const std::vector<int64_t> lengths = OnVariableAxes(row_shapes_);
  const Shape padded = OnVariableAxes(padded_);
  return context.Fill(
      {.pad = {rows_, lengths, padded, batch_rows, padding_.side},
       .mask = true});
}

Tensor FieldFill::Flat(BufferPool& pool) const {
  int64_t total = 0;
  for (size_t row = 0; row < rows_.size(); ++row)
    total += static_cast<int64_t>(column_.size(row));
  Tensor flat = AllocateTensor(field_.dtype, {total}, &pool);
  const size_t element_bytes = DTypeSize(field_.dtype);
  auto* out = static_cast<char*>(flat.data());
  for (size_t row = 0; row < rows_.size(); ++row)
    out = std::copy_n(rows_[row], column_.size(row) * element_bytes, out);
  if (!IsString(field_.dtype)) return flat;
  return CopyToTensor(field_.dtype, flat.shape(), flat.data(), &pool);
}

Tensor FieldFill::Shapes(size_t batch_rows) const {
  std::vector<int64_t> shapes = row_shapes_;
  while (shapes.size() < batch_rows * rank_) {
    shapes.push_back(std::max<int64_t>(field_.shape[shapes.size() % rank_], 0));
  }
  return Tensor::Of(shapes, Stacked(batch_rows, {static_cast<int64_t>(rank_)}));
}

Tensor FieldFill::Cumulative(size_t batch_rows) const {
  std::vector<int32_t> ends = {0};
  int64_t base = 0;
  int32_t end = 0;
  const auto add = [&] {
    if (base + end > INT32_MAX) {
      FailArgument("The batch is too long for the int32 field {}.",
                   Quote(field_.name));
    }
    ends.push_back(static_cast<int32_t>(base + end));
  };
  for (size_t row = 0; row < batch_rows; ++row) {
    if (row >= rows_.size()) add();
    for (int64_t i = 1; row < rows_.size() && i < row_shapes_[row]; ++i) {
      end = column_.value<int32_t>(row, i);
      add();
    }
    base = ends.back();
  }
  return Tensor::Of(ends);
}

}  // namespace pipeline::internal
