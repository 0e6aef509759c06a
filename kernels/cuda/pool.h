// Allocating and freeing them stalls the whole GPU, so they are reused.

#ifndef PIPELINE_KERNELS_CUDA_POOL_H_
#define PIPELINE_KERNELS_CUDA_POOL_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "kernels/cuda/driver.h"

namespace pipeline::internal {

// Thread-safe. Leases may outlive it.
class CudaPool : public std::enable_shared_from_this<CudaPool> {
 public:
  enum class Kind : uint8_t { kPinned, kDevice };
  class Lease;

  CudaPool(const Gpu& gpu, Kind kind) : gpu_(&gpu), kind_(kind) {}
  CudaPool(const CudaPool&) = delete;
  CudaPool& operator=(const CudaPool&) = delete;
  ~CudaPool();

  // A buffer that no stream is using. If the GPU lags far behind, it waits for
  // one instead of making more. Needs a Scope. Throws ResourceExhausted.
  std::unique_ptr<Lease> Take(size_t size);

 private:
  struct Slab {
    uintptr_t address = 0;
    size_t capacity = 0;
    std::vector<Fence> fences{};  // It is free once all have passed.
  };

  static void Free(const Gpu& gpu, Kind kind, const Slab& slab) noexcept;
  std::optional<Slab> TakeSpare(size_t size);
  Slab Allocate(size_t size);
  void Trim(size_t max_bytes);

  const Gpu* gpu_;
  const Kind kind_;
  std::mutex mutex_;
  std::deque<Slab> spares_;  // The oldest is first.
  size_t spare_bytes_ = 0;
  size_t largest_ = 0;
};

// One thread at a time may use it.
class CudaPool::Lease {
 public:
  Lease(CudaPool& pool, Slab slab);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  CUdeviceptr address() const { return slab_.address; }
  char* data() const;

  // Call it before giving a stream work on the buffer, and FreeAfter() next. If
  // a failure comes between, the buffer is never reused.
  void BeginUse() { ++unfenced_; }
  void FreeAfter(const Fence& fence) {
    slab_.fences.push_back(fence);
    --unfenced_;
  }

 private:
  std::weak_ptr<CudaPool> pool_;
  const Gpu* gpu_;
  Kind kind_;
  uint32_t generation_;
  Slab slab_;
  int unfenced_ = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_CUDA_POOL_H_
