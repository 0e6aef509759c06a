// The CPU kernels that fill a batch. Each writes every output byte once.

#ifndef PIPELINE_KERNELS_PAD_H_
#define PIPELINE_KERNELS_PAD_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "pipeline/dataset.h"
#include "src/core/column.h"

namespace pipeline::internal {

struct PadJob {
  // Each row's elements, and its size on each axis, row after row.
  std::span<const Cell> rows;
  std::span<const int64_t> row_shapes;
  // A row's shape in the batch: on no axis smaller than any row's.
  std::span<const int64_t> padded_shape;
  // Those beyond `rows` are all padding.
  size_t batch_rows = 0;
  Side side = Side::kRight;
  // The rows are not in the cache, nor near each other.
  bool scattered = false;
};

// Copies the rows to `out`, with `padding`, which is one element, around them.
void PadRows(const PadJob& job, size_t element_size, const void* padding,
             void* out);

// Writes true where PadRows() would put a value, and false elsewhere.
void MaskRows(const PadJob& job, bool* out);

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_PAD_H_
