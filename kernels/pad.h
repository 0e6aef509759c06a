// The CPU kernels that fill a batch. Each writes every output byte.

#ifndef PIPELINE_KERNELS_PAD_H_
#define PIPELINE_KERNELS_PAD_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "pipeline/batching.h"
#include "src/data/column.h"

namespace pipeline::internal {

struct PadJob {
  // Each row's elements, and its size on each axis, row after row.
  RowPointers rows;
  std::span<const int64_t> row_shapes;
  // A row's shape in the batch: on no axis smaller than any row's.
  std::span<const int64_t> padded_shape;
  // Those beyond `rows` are all padding.
  size_t batch_rows = 0;
  Side side = Side::kRight;
  // The rows are not in the cache, nor near each other.
  bool scattered = false;
  // The batch is too large for the cache, so writes may go around it.
  bool streamed = false;

  std::span<const int64_t> RowShape(size_t row) const {
    return row_shapes.subspan(row * padded_shape.size(), padded_shape.size());
  }
  // The job of these rows of the batch.
  PadJob Part(size_t begin, size_t end) const;
};

// Copies the rows to `out`, with `padding`, which is one element, around them.
void PadRows(const PadJob& job, size_t element_size, const void* padding,
             void* out);

// Likewise, but `write` makes each run of `bytes` bytes, and advances `in`.
using WriteRun = std::function<void(char* out, const char*& in, size_t bytes)>;
void PadRowsWith(const PadJob& job, size_t element_size, const void* padding,
                 void* out, const WriteRun& write);

// Writes true where PadRows() would put a value, and false elsewhere.
void MaskRows(const PadJob& job, bool* out);

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_PAD_H_
