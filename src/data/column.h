// One field of many rows, as views into memory that the column keeps alive.

#ifndef PIPELINE_DATA_COLUMN_H_
#define PIPELINE_DATA_COLUMN_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "pipeline/element.h"
#include "pipeline/tensor.h"
#include "src/data/buffer_pool.h"

namespace pipeline::internal {

// One row's value.
struct Cell {
  // The elements, perhaps unaligned. For a scalar string, its bytes.
  const char* data = nullptr;
  // The size of the first variable axis. For a scalar string, its length.
  int64_t extent = 0;

  static Cell OfBytes(std::string_view bytes) {
    return {bytes.data(), static_cast<int64_t>(bytes.size())};
  }
  std::string_view bytes() const { return {data, static_cast<size_t>(extent)}; }
};

size_t VariableAxes(const Field& field);

inline bool IsScalarString(const Field& field) {
  return IsString(field.dtype) && field.shape.empty();
}

struct Block;

// Work on a column's values that was put off, so that it can be done in the one
// pass that fills a batch. It never leaves the task that put it off.
class DeferredWork {
 public:
  virtual ~DeferredWork() = default;
  // Does it now, for the block's column of this index.
  virtual void Materialize(Block& block, size_t index,
                           BufferPool& pool) const = 0;
};

struct Column {
  // What the cells point to. The last two occur only on the way to a GPU, after
  // every stage that reads values.
  enum class Holds : uint8_t { kElements, kStagedTransfers, kTensors };

  std::vector<Cell> cells;
  // The sizes of the second and later variable axes, row after row.
  std::vector<int64_t> more_extents;
  Owner owner;
  // Roughly, the payload's size.
  size_t bytes = 0;
  // If `owner` is only buffers that a source has read: their size. Otherwise 0.
  size_t pinned = 0;
  // The first cell is all of a buffer that nothing else refers to.
  bool exclusive = false;
  Holds holds = Holds::kElements;
  // If set, the field and the extents describe what the values will be.
  std::shared_ptr<const DeferredWork> pending;

  // One row, which takes over a tensor that nothing else refers to.
  static Column Of(const Field& field, const Tensor& tensor);

  // How many of `more_extents` belong to a row.
  static size_t MorePerRow(const Field& field) {
    const size_t axes = VariableAxes(field);
    return axes > 0 ? axes - 1 : 0;
  }

  // Adds a view of a tensor that fits `field`, or of `count` of them stacked.
  // The caller sees to `owner`.
  void Append(const Field& field, const Tensor& tensor);
  void Append(const Field& field, const char* data,
              std::span<const int64_t> shape);
  void AppendStacked(const Field& field, const Tensor& stack);

  // Writes the row's size on each of the field's axes.
  void GetShape(const Field& field, size_t row, int64_t* shape) const;
  // A tensor that may be written to without changing any other.
  Tensor ToTensor(const Field& field, size_t row) const;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_DATA_COLUMN_H_
