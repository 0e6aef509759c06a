// CUDA's driver, loaded when a GPU is first asked for. So the library needs no
// driver until then, and no CUDA runtime that could clash with a framework's.

#ifndef PIPELINE_KERNELS_CUDA_DRIVER_H_
#define PIPELINE_KERNELS_CUDA_DRIVER_H_

#include <cuda.h>

#include <cstdint>
#include <exception>
#include <memory>

#include "kernels/grid_fill.h"
#include "pipeline/device.h"

namespace pipeline::internal {

// cuda.h's macros turn some of these names into versioned ones.
#define PIPELINE_CUDA_FUNCTIONS(X) \
  X(cuCtxGetDevice)                \
  X(cuCtxGetStreamPriorityRange)   \
  X(cuCtxPopCurrent)               \
  X(cuCtxPushCurrent)              \
  X(cuDeviceGet)                   \
  X(cuDeviceGetCount)              \
  X(cuDevicePrimaryCtxRetain)      \
  X(cuEventCreate)                 \
  X(cuEventDestroy)                \
  X(cuEventQuery)                  \
  X(cuEventRecord)                 \
  X(cuEventSynchronize)            \
  X(cuGetErrorName)                \
  X(cuInit)                        \
  X(cuLaunchKernel)                \
  X(cuMemAlloc)                    \
  X(cuMemFree)                     \
  X(cuMemFreeHost)                 \
  X(cuMemHostAlloc)                \
  X(cuMemcpyDtoHAsync)             \
  X(cuMemcpyHtoDAsync)             \
  X(cuModuleGetFunction)           \
  X(cuModuleLoadData)              \
  X(cuStreamCreateWithPriority)    \
  X(cuStreamIsCapturing)           \
  X(cuStreamWaitEvent)             \
  X(cuThreadExchangeStreamCaptureMode)

struct CudaApi {
#define PIPELINE_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT
  PIPELINE_CUDA_FUNCTIONS(PIPELINE_DECLARE)
#undef PIPELINE_DECLARE
};

// Throws FailedPrecondition if there is no driver or GPU, or after a fork().
const CudaApi& Cuda();

// Throws unless `status` is success.
void CheckCuda(CUresult status, const char* function);

#define PIPELINE_CUDA(function, ...) \
  ::pipeline::internal::CheckCuda(   \
      ::pipeline::internal::Cuda().function(__VA_ARGS__), #function)

// A GPU's primary context, which the frameworks use too, with our streams and
// kernel. It lasts as long as the process. Thread-safe.
class Gpu {
 public:
  // Makes the context current on this thread. Every driver call needs one.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const CudaApi* api_;
    CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  // Throws FailedPrecondition.
  static const Gpu& Get(const Device& device);

  Device device() const { return Device::Cuda(index_); }
  // Neither ever waits for a consumer's stream. They are two, so that a kernel
  // that waits for its turn holds back no transfer.
  CUstream copy_stream() const { return copy_stream_; }
  CUstream fill_stream() const { return fill_stream_; }

  // For destructors: runs `work` in a Scope. It fails only if the process is
  // exiting or forked, or if the context is broken, which the next call
  // reports.
  template <typename Work>
  void CleanUp(const Work& work) const noexcept {
    try {
      const Scope scope(*this);
      work();
    } catch (const std::exception&) {
      return;
    }
  }

  void LaunchFill(GridJob job, uint32_t blocks, CUdeviceptr in, CUdeviceptr out,
                  CUstream stream) const;

 private:
  explicit Gpu(int index);

  int index_;
  CUcontext context_ = nullptr;
  CUfunction fill_ = nullptr;
  CUstream copy_stream_ = nullptr;
  CUstream fill_stream_ = nullptr;
};

// A CUDA event that marks the end of the work given to a stream so far. All of
// its methods need a Scope.
class Fence {
 public:
  Fence(const Gpu& gpu, CUstream stream);

  bool IsDone() const;
  void Wait() const;
  // Makes the stream wait, and not the host.
  void MakeStreamWait(CUstream stream) const;

 private:
  std::shared_ptr<CUevent_st> event_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_CUDA_DRIVER_H_
