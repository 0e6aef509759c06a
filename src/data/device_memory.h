// The owner of a tensor whose elements are on a GPU. Thread-safe.

#ifndef PIPELINE_DATA_DEVICE_MEMORY_H_
#define PIPELINE_DATA_DEVICE_MEMORY_H_

#include <cstddef>
#include <memory>
#include <utility>

#include "pipeline/device.h"
#include "pipeline/tensor.h"

namespace pipeline::internal {

class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;

  virtual Device device() const = 0;
  // See Tensor::UseOnStream().
  virtual void UseOnStream(void* stream) = 0;
  // Waits for the elements to arrive, and copies some to the host.
  virtual void Read(const void* from, size_t bytes, void* to) = 0;

  static Tensor Wrap(DType dtype, Shape shape, void* data,
                     const std::shared_ptr<DeviceMemory>& memory) {
    Tensor tensor(dtype, std::move(shape), data, memory);
    tensor.device_memory_ = memory.get();
    return tensor;
  }
};

// Throws InvalidArgument if the tensor is on a GPU. Call it before reading a
// tensor that the user gave.
void RequireHost(const Tensor& tensor);

}  // namespace pipeline::internal

#endif  // PIPELINE_DATA_DEVICE_MEMORY_H_
