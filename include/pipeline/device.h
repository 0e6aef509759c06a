// Where a tensor's elements are: in the host's memory, or in a GPU's.

#ifndef PIPELINE_DEVICE_H_
#define PIPELINE_DEVICE_H_

#include <string>
#include <string_view>

namespace pipeline {

// Only a name. Whatever is asked to deliver there checks that the GPU exists.
class Device {
 public:
  // The CPU.
  Device() = default;
  // "cpu", "cuda:1", or "cuda" for the current GPU of the thread that first
  // uses it. Throws InvalidArgument.
  Device(std::string_view name);   // NOLINT(google-explicit-constructor)
  Device(const std::string& name)  // NOLINT(google-explicit-constructor)
      : Device(std::string_view{name}) {}
  Device(const char* name)  // NOLINT(google-explicit-constructor)
      : Device(std::string_view{name}) {}
  static Device Cuda(int index);

  bool is_cuda() const { return cuda_; }
  // -1 for the current GPU. A tensor's device never has that.
  int index() const { return index_; }
  std::string name() const;

  bool operator==(const Device&) const = default;

 private:
  bool cuda_ = false;
  int index_ = 0;
};

// How many GPUs CUDA offers: 0 without a driver, or in a build without CUDA.
int CudaDeviceCount();

}  // namespace pipeline

#endif  // PIPELINE_DEVICE_H_
