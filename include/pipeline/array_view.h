// Arrays whose elements lie at any distances, such as some columns of a mapped
// file.

#ifndef PIPELINE_ARRAY_VIEW_H_
#define PIPELINE_ARRAY_VIEW_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "pipeline/dataset.h"

namespace pipeline {

struct ArrayView {
  std::string name;
  DType dtype = DType::kUInt8;
  Shape shape{};
  const void* data = nullptr;           // The first element.
  std::shared_ptr<const void> owner{};  // Keeps the elements alive.
  // In bytes, for each axis. If empty, the elements lie as a Tensor's do, which
  // strings must.
  std::vector<int64_t> strides{};
};

// As FromArrays(). The arrays are neither copied nor read beyond a sample.
Dataset FromArrayViews(std::vector<ArrayView> arrays,
                       const Location& at = Location::Current());

}  // namespace pipeline

#endif  // PIPELINE_ARRAY_VIEW_H_
