// The second step of a dequeue, taken with no lock held: stacking and padding
// the planned rows.

#ifndef PIPELINE_COLLATE_FILL_H_
#define PIPELINE_COLLATE_FILL_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "kernels/backend.h"
#include "pipeline/batching.h"
#include "src/data/column.h"

namespace pipeline::internal {

// How one field is padded.
struct Padding {
  Shape shape;  // The field's rank; -1 is the batch's largest.
  Tensor value;
  int64_t multiple_of = 1;
  Side side = Side::kRight;

  // To the batch's largest, with zeros or empty strings.
  static Padding Default(const Field& field);
};

// One field of a batch.
class FieldFill {
 public:
  // Of the first `rows` rows. The column and the padding must outlive it.
  FieldFill(const ColumnView& column, size_t rows, const Padding& padding);

  // The first row that is larger than the padding's fixed sizes, if any. The
  // methods below need there to be none.
  std::optional<size_t> FirstMisfit() const;
  Shape RowShape(size_t row) const;
  // What every row is padded to.
  const Shape& padded_shape() const { return padded_; }
  // The shapes of all rows, end to end.
  std::span<const int64_t> row_shapes() const { return row_shapes_; }
  // Whether any row is smaller than the batch.
  bool NeedsPadding() const;
  // Returns `before` plus the bytes of Values(). If that is over `limit`, it
  // throws an error that names the largest row.
  double CheckedBytes(double before, size_t batch_rows, int64_t limit,
                      const std::function<std::string(size_t)>& name_row) const;

  // Rows beyond the block's, up to `batch_rows`, are padding.
  // `scattered` is as in PadJob. Only this does the column's pending work.
  Filled Values(size_t batch_rows, const FillContext& context,
                bool scattered = false) const;
  Tensor Lengths(size_t batch_rows) const;
  Filled Mask(size_t batch_rows, const FillContext& context) const;

  // The rows' elements end to end, and the rows' shapes.
  Tensor Flat(BufferPool& pool) const;
  Tensor Shapes(size_t batch_rows) const;
  // Joins int32 vectors of cumulative lengths into one. A row of padding is one
  // sequence, as long as the row before it.
  Tensor Cumulative(size_t batch_rows) const;

 private:
  Tensor Strings(Shape shape, BufferPool& pool) const;
  // Of a list with `rank` sizes per row, those on the variable axes.
  std::vector<int64_t> OnVariableAxes(const std::vector<int64_t>& sizes) const;

  const Field& field_;
  const Padding& padding_;
  ColumnView column_;
  RowPointers rows_;
  size_t rank_;
  std::vector<int64_t> row_shapes_;
  Shape padded_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_COLLATE_FILL_H_
