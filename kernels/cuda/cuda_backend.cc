// Rows cross the bus unpadded and narrow, and a kernel expands them there.
//
// A task copies a batch's rows into a pinned buffer, with their offsets and
// shapes. Once the batch is among the next four, the copy stream takes that
// buffer across, and the kernel runs on the fill stream. Only the streams that
// took the result, through DLPack or UseOnStream(), delay its buffer's reuse.

#include <algorithm>
#include <mutex>
#include <utility>

#include "kernels/backend.h"
#include "kernels/cuda/pool.h"
#include "kernels/grid_plan.h"
#include "src/data/device_memory.h"
#include "src/data/tensors.h"

namespace pipeline::internal {
namespace {

using LeasePtr = std::unique_ptr<CudaPool::Lease>;

class CudaMemory final : public DeviceMemory {
 public:
  CudaMemory(const Gpu& gpu, LeasePtr buffer, Fence ready)
      : gpu_(&gpu), buffer_(std::move(buffer)), ready_(std::move(ready)) {}

  ~CudaMemory() override {
    gpu_->CleanUp([&] {
      for (CUstream stream : consumers_) {
        // An event recorded during a capture belongs to the graph, and asking
        // about it would spoil that. The graph may also read the buffer at any
        // later time, so it stays unfenced, and is never reused.
        CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
        PIPELINE_CUDA(cuStreamIsCapturing, stream, &capture);
        if (capture != CU_STREAM_CAPTURE_STATUS_NONE) return;
        buffer_->FreeAfter(Fence(*gpu_, stream));
      }
    });
  }

  Device device() const override { return gpu_->device(); }

  void UseOnStream(void* handle) override {
    auto* stream = static_cast<CUstream>(handle);
    const Gpu::Scope scope(*gpu_);
    ready_.MakeStreamWait(stream);
    // The last handle may be released on a thread with another default stream.
    // The legacy stream waits for those of all threads.
    if (stream == CU_STREAM_PER_THREAD) stream = CU_STREAM_LEGACY;
    const std::lock_guard lock(mutex_);
    if (std::count(consumers_.begin(), consumers_.end(), stream) > 0) return;
    consumers_.push_back(stream);
    buffer_->BeginUse();
  }

  void Read(const void* from, size_t bytes, void* to) override {
    const Gpu::Scope scope(*gpu_);
    ready_.Wait();
    PIPELINE_CUDA(cuMemcpyDtoHAsync, to, reinterpret_cast<CUdeviceptr>(from),
                  bytes, gpu_->copy_stream());
    Fence(*gpu_, gpu_->copy_stream()).Wait();
  }

 private:
  const Gpu* gpu_;
  LeasePtr buffer_;
  const Fence ready_;
  std::mutex mutex_;
  std::vector<CUstream> consumers_;
};

class CudaStagedTransfer final : public StagedTransfer {
 public:
  CudaStagedTransfer(const Gpu& gpu, CudaPool& pinned,
                     std::shared_ptr<CudaPool> on_device, const FillJob& fill,
                     Executor* executor)
      : gpu_(&gpu),
        on_device_(std::move(on_device)),
        dtype_(fill.dtype),
        shape_(fill.BatchShape()) {
    const GridPlan plan(fill);
    job_ = plan.job();
    blocks_ = plan.blocks();
    bytes_ = plan.input_bytes();
    {
      const Gpu::Scope scope(gpu);
      staged_ = pinned.Take(bytes_);
    }
    plan.WriteInput(staged_->data(), executor);
  }

  Tensor Send() override {
    const Gpu::Scope scope(*gpu_);
    LeasePtr batch = on_device_->Take(ElementCount(shape_) * DTypeSize(dtype_));
    const Fence ready = blocks_ > 0 ? Expand(*batch) : Transfer(*batch);
    void* data = batch->data();
    return DeviceMemory::Wrap(
        dtype_, shape_, data,
        std::make_shared<CudaMemory>(*gpu_, std::move(batch), ready));
  }

  const Shape& shape() const override { return shape_; }
  size_t host_bytes() const override { return bytes_; }

 private:
  // Runs `enqueue`, which gives `stream` work on both buffers.
  template <typename Enqueue>
  Fence Use(CUstream stream, CudaPool::Lease& from, CudaPool::Lease& to,
            const Enqueue& enqueue) {
    from.BeginUse();
    to.BeginUse();
    enqueue();
    Fence done(*gpu_, stream);
    from.FreeAfter(done);
    to.FreeAfter(done);
    return done;
  }

  Fence Transfer(CudaPool::Lease& to) {
    return Use(gpu_->copy_stream(), *staged_, to, [&] {
      if (bytes_ == 0) return;
      PIPELINE_CUDA(cuMemcpyHtoDAsync, to.address(), staged_->data(), bytes_,
                    gpu_->copy_stream());
    });
  }

  Fence Expand(CudaPool::Lease& batch) {
    const LeasePtr input = on_device_->Take(bytes_);
    Transfer(*input).MakeStreamWait(gpu_->fill_stream());
    return Use(gpu_->fill_stream(), *input, batch, [&] {
      gpu_->LaunchFill(job_, blocks_, input->address(), batch.address(),
                       gpu_->fill_stream());
    });
  }

  const Gpu* gpu_;
  std::shared_ptr<CudaPool> on_device_;
  DType dtype_;
  Shape shape_;
  GridJob job_;
  uint32_t blocks_ = 0;
  size_t bytes_ = 0;
  LeasePtr staged_;
};

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const Gpu& gpu)
      : gpu_(&gpu),
        pinned_(std::make_shared<CudaPool>(gpu, CudaPool::Kind::kPinned)),
        on_device_(std::make_shared<CudaPool>(gpu, CudaPool::Kind::kDevice)) {}

  Filled Fill(const FillJob& job, BufferPool& /*pool*/,
              Executor* executor) override {
    return {.staged = std::make_shared<CudaStagedTransfer>(
                *gpu_, *pinned_, on_device_, job, executor)};
  }

 private:
  const Gpu* gpu_;
  std::shared_ptr<CudaPool> pinned_;
  std::shared_ptr<CudaPool> on_device_;
};

}  // namespace

std::shared_ptr<Backend> MakeCudaBackend(const Device& device) {
  return std::make_shared<CudaBackend>(Gpu::Get(device));
}

}  // namespace pipeline::internal
