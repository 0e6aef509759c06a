// Plans a fill on a GPU: the bytes to copy there, and the kernel's launch.

#ifndef PIPELINE_KERNELS_GRID_PLAN_H_
#define PIPELINE_KERNELS_GRID_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/backend.h"
#include "kernels/grid_fill.h"

namespace pipeline::internal {

class GridPlan {
 public:
  // The fill must outlive it.
  explicit GridPlan(const FillJob& fill);

  const GridJob& job() const { return job_; }
  // 0 if the input is the batch already.
  uint32_t blocks() const;

  size_t input_bytes() const { return job_.values_at + starts_.back(); }
  // `input` is aligned to 8 bytes.
  void WriteInput(char* input, Executor* executor) const;

 private:
  void DescribeArrays();
  void DescribeImages();

  const FillJob* fill_;
  GridJob job_;
  std::vector<int64_t> header_;
  std::vector<size_t> starts_ = {0};  // Of each row's bytes, and their end.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_GRID_PLAN_H_
