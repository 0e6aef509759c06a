// What fills a batch: the CPU, or a GPU. Both give the same bits.

#ifndef PIPELINE_KERNELS_BACKEND_H_
#define PIPELINE_KERNELS_BACKEND_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/normalize_rgb.h"
#include "kernels/pad.h"
#include "kernels/resize.h"
#include "pipeline/device.h"
#include "pipeline/executor.h"
#include "pipeline/tensor.h"
#include "src/data/buffer_pool.h"

namespace pipeline::internal {

// A rectangle of an image that gets new values. It may be empty.
struct Erasure {
  Interval rows;
  Interval columns;
  uint64_t key = 0;  // Picks the values, if there is a choice.
};

// How stored values become a batch's. It cannot fail.
struct Conversion {
  DType from = DType::kUInt8;
  // What each byte becomes, as [channels, 256] or [1, 256] of the batch's type.
  // One-byte values are converted by this table, and wider ones by a cast.
  std::optional<Tensor> table{};
  // If set, the table holds these moments' results, and need not be read.
  std::optional<RgbMoments> moments{};
  // Images are stored as [H, W, C], and their shapes say [C, H, W].
  bool channels_first = false;
  // Empty, or whether each row is mirrored from left to right.
  std::vector<uint8_t> flips{};
  // Empty, or what is erased of each row, after all of the above. The values
  // are as EraseRow() takes them.
  std::vector<Erasure> erasures{};
  std::optional<Tensor> erased_values{};

  int64_t table_channels() const { return table ? table->dim(0) : 1; }
  // Whether rows are one-byte [H, W], [H, W, C] or [T, H, W, C], and their axes
  // matter.
  bool IsOfImages() const {
    return channels_first || !flips.empty() || !erasures.empty() ||
           table_channels() > 1;
  }
  // Whether a GPU can do it for rows of this many axes.
  bool SuitsGpu(size_t rank) const {
    return erasures.empty() && (rank < 4 || !IsOfImages());
  }
  bool Flips(size_t row) const { return !flips.empty() && flips[row] != 0; }
};

// One number field of a batch. The shapes are those after the conversion.
struct FillJob {
  PadJob pad;
  DType dtype = DType::kBool;
  const void* padding = nullptr;  // One element; zero if null.
  const Conversion* conversion = nullptr;
  // Reads no values, and writes true where they would go.
  bool mask = false;

  Shape BatchShape() const;
};

// Rows that have been copied to where a GPU can fetch them.
class StagedTransfer {
 public:
  virtual ~StagedTransfer() = default;
  // Starts the transfer and the kernel. Only now does it take device memory.
  virtual Tensor Send() = 0;
  virtual const Shape& shape() const = 0;
  virtual size_t host_bytes() const = 0;
};

// A tensor, or a staged transfer that will become one.
struct Filled {
  Tensor tensor{};
  std::shared_ptr<StagedTransfer> staged{};

  Tensor Finish() && { return staged ? staged->Send() : std::move(tensor); }
};

// Thread-safe.
class Backend {
 public:
  virtual ~Backend() = default;
  // It is done with the rows when it returns. Idle threads of `executor`, if
  // there is one, help with a large batch.
  virtual Filled Fill(const FillJob& job, BufferPool& pool,
                      Executor* executor) = 0;

  // A copy of a host tensor of numbers, on this back end's device.
  Tensor Upload(const Tensor& tensor, BufferPool& pool, Executor* executor);
};

Backend& CpuBackend();
// With its own pools of buffers. Throws FailedPrecondition, saying why, if that
// GPU cannot be used.
std::shared_ptr<Backend> MakeCudaBackend(const Device& device);

// What a fill borrows from its caller.
struct FillContext {
  Backend& backend;
  BufferPool& pool;
  Executor* executor = nullptr;

  Filled Fill(const FillJob& job) const {
    return backend.Fill(job, pool, executor);
  }
};

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_BACKEND_H_
