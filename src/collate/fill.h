// Stacks and pads one field of a batch, for the batching stages and for the
// queues' DequeueMany(). It runs in a task or with no lock held, since it
// copies the values.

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
  Shape shape;  // -1 pads that axis to the batch's largest size.
  Tensor value;
  int64_t multiple_of = 1;
  Side side = Side::kRight;

  // Pads to the batch's largest sizes, with zeros or empty strings.
  static Padding Default(const Field& field);
};

// Makes the tensors of one field of a batch.
class FieldFill {
 public:
  // The batch is the first `rows` rows. The column and the padding must outlive
  // it.
  FieldFill(const ColumnView& column, size_t rows, const Padding& padding);

  // The first row that is larger than the padding's fixed sizes, if any. The
  // methods below require that there is none.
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

  // The padded values. Rows beyond `rows`, up to `batch_rows`, are all padding.
  // `scattered` is as in PadJob. Only this method does deferred conversions.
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
  // `sizes` has a shape for each row. Returns the sizes of the variable axes.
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
