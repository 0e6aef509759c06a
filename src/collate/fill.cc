#include "src/collate/fill.h"

#include <algorithm>
#include <cstring>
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

Block Collect(const Runs& runs, SchemaPtr schema) {
  size_t rows = 0;
  for (const Run& run : runs) rows += run.size();
  BlockBuilder builder(std::move(schema), rows);
  for (const Run& run : runs) {
    builder.Keep(*run.block, run.size());
    builder.Append(*run.block, run.begin, run.end);
  }
  return builder.Finish();
}

Padding Padding::Default(const Field& field) {
  return {field.shape, Tensor(field.dtype, {})};
}

FieldFill::FieldFill(const Block& block, size_t field, size_t rows,
                     const Padding& padding)
    : field_((*block.schema)[field]),
      padding_(padding),
      column_(&block.columns[field]),
      conversion_(DeferredConversion(block.columns[field])),
      cells_(block.columns[field].cells.data(), rows),
      rank_(field_.shape.size()),
      row_shapes_(rows * rank_),
      padded_(padding.shape) {
  for (size_t row = 0; row < rows && rank_ > 0; ++row) {
    block.columns[field].GetShape(field_, row, &row_shapes_[row * rank_]);
  }
  ChoosePaddedShape();
}

FieldFill::FieldFill(const Runs& runs, const Schema& schema, size_t field,
                     size_t rows, const Padding& padding)
    : field_(schema[field]),
      padding_(padding),
      gathered_(rows),
      cells_(gathered_),
      rank_(field_.shape.size()),
      row_shapes_(rows * rank_),
      padded_(padding.shape) {
  const bool scalar_string = IsScalarString(field_);
  Cell* cell = gathered_.data();
  int64_t* shape = row_shapes_.data();
  for (const Run& run : runs) {
    if (run.block) {
      const Column& column = run.block->columns[field];
      for (size_t row = run.begin; row < run.end; ++row, shape += rank_) {
        *cell++ = column.cells[row];
        column.GetShape(field_, row, shape);
      }
      continue;
    }
    const void* data = run.tuple[field].data();
    *cell++ = scalar_string
                  ? Cell::OfBytes(*static_cast<const std::string_view*>(data))
                  : Cell{static_cast<const char*>(data)};
    for (const int64_t size : run.tuple[field].shape()) *shape++ = size;
  }
  ChoosePaddedShape();
}

void FieldFill::ChoosePaddedShape() {
  for (size_t axis = 0; axis < rank_; ++axis) {
    if (padded_[axis] >= 0) continue;
    int64_t largest = 0;
    for (size_t i = axis; i < row_shapes_.size(); i += rank_) {
      largest = std::max(largest, row_shapes_[i]);
    }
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
    for (size_t row = 1; row < cells_.size(); ++row) {
      if (volume(RowShape(row)) > volume(RowShape(largest))) largest = row;
    }
    cause = fmt::format(" The largest is {}, with the shape {}.",
                        name_row(largest), ShapeString(RowShape(largest)));
  }
  Fail(Code::kResourceExhausted,
       "With {} rows of the field {} padded to {}, the batch would take {:.0f} "
       "bytes, which is over the limit of {}.{} Truncate or filter out the "
       "longest records, use smaller batches, or raise max_batch_bytes.",
       batch_rows, Quote(field_.name), ShapeString(padded_), bytes, limit,
       cause);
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
      {{cells_, row_shapes_, padded_, batch_rows, padding_.side, scattered},
       field_.dtype,
       padding_.value.data(),
       conversion_});
}

// Pads the views, then copies their bytes, so that a batch pins no input. Large
// batches of records as they were read, which pin little else, are not copied.
Tensor FieldFill::Strings(Shape shape, BufferPool& pool) const {
  const auto batch_rows = static_cast<size_t>(shape[0]);
  Tensor padded = AllocateTensor(field_.dtype, shape, &pool);
  auto* views = static_cast<std::string_view*>(padded.data());
  if (rank_ == 0) {
    std::uninitialized_fill_n(views, batch_rows,
                              padding_.value.scalar<std::string_view>());
    std::transform(cells_.begin(), cells_.end(), views,
                   [](Cell cell) { return cell.bytes(); });
    constexpr size_t kMinShared = size_t{256} << 10;
    if (column_ != nullptr && column_->pinned >= kMinShared &&
        column_->pinned <= 2 * StringCopyBytes({views, batch_rows})) {
      return {field_.dtype, std::move(shape), views,
              MergeOwners(
                  {padded.owner(), column_->owner, padding_.value.owner()})};
    }
  } else {
    PadRows({cells_, row_shapes_, padded_, batch_rows, padding_.side},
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
      {.pad = {cells_, lengths, padded, batch_rows, padding_.side},
       .mask = true});
}

Tensor FieldFill::Flat(BufferPool& pool) const {
  std::vector<int64_t> sizes(cells_.size());
  for (size_t row = 0; row < sizes.size(); ++row) {
    const int64_t* shape = row_shapes_.data() + row * rank_;
    sizes[row] =
        std::reduce(shape, shape + rank_, int64_t{1}, std::multiplies());
  }
  Tensor flat = AllocateTensor(
      field_.dtype, {std::reduce(sizes.begin(), sizes.end())}, &pool);
  auto* out = static_cast<char*>(flat.data());
  for (size_t row = 0; row < sizes.size(); ++row) {
    out = std::copy_n(cells_[row].data, sizes[row] * DTypeSize(field_.dtype),
                      out);
  }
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
    if (row >= cells_.size()) add();
    for (int64_t i = 1; row < cells_.size() && i < row_shapes_[row]; ++i) {
      std::memcpy(&end, cells_[row].data + i * sizeof(end), sizeof(end));
      add();
    }
    base = ends.back();
  }
  return Tensor::Of(ends);
}

}  // namespace pipeline::internal
