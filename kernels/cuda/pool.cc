#include "kernels/cuda/pool.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "src/base/fail.h"
#include "src/base/system/process.h"

namespace pipeline::internal {
namespace {

constexpr size_t kMinSlabBytes = 4096;
// A pool keeps this many bytes of free buffers, or so many of its largest.
constexpr size_t kSpareSlabBytes = size_t{256} << 20;
constexpr size_t kSpareSlabs = 8;

// Whether this many fitting buffers, all still in use by streams, are enough.
bool IsRingFull(size_t count, size_t bytes) {
  return count >= 32 || (count >= 2 && bytes >= size_t{32} << 20);
}

void* AsPointer(uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

CudaPool::~CudaPool() {
  for (const Slab& slab : spares_) Free(*gpu_, kind_, slab);
}

void CudaPool::Free(const Gpu& gpu, Kind kind, const Slab& slab) noexcept {
  gpu.CleanUp([&] {
    for (const Fence& fence : slab.fences) fence.Wait();
    if (kind == Kind::kPinned) {
      PIPELINE_CUDA(cuMemFreeHost, AsPointer(slab.address));
    } else {
      PIPELINE_CUDA(cuMemFree, slab.address);
    }
  });
}

std::unique_ptr<CudaPool::Lease> CudaPool::Take(size_t size) {
  std::optional<Slab> spare = TakeSpare(std::max(size, kMinSlabBytes));
  Slab slab = spare ? *std::move(spare) : Allocate(size);
  for (const Fence& fence : slab.fences) fence.Wait();
  slab.fences.clear();
  auto lease = std::make_unique<Lease>(*this, std::move(slab));
  std::unique_lock lock(mutex_);
  const size_t limit = std::max(kSpareSlabBytes, kSpareSlabs * largest_);
  lock.unlock();
  Trim(limit);
  return lease;
}

std::optional<CudaPool::Slab> CudaPool::TakeSpare(size_t size) {
  const std::lock_guard lock(mutex_);
  auto chosen = spares_.end();
  size_t busy = 0;
  size_t busy_bytes = 0;
  bool found = false;
  for (auto slab = spares_.begin(); slab != spares_.end() && !found; ++slab) {
    if (slab->capacity < size || slab->capacity / 2 > size) continue;
    std::erase_if(slab->fences, [](const Fence& f) { return f.IsDone(); });
    if (slab->fences.empty() || busy == 0) chosen = slab;
    found = slab->fences.empty() ||
            IsRingFull(++busy, busy_bytes += slab->capacity);
  }
  if (!found) return std::nullopt;
  Slab slab = std::move(*chosen);
  spares_.erase(chosen);
  spare_bytes_ -= slab.capacity;
  return slab;
}

CudaPool::Slab CudaPool::Allocate(size_t size) {
  Slab slab = {.capacity = std::max(size, kMinSlabBytes)};
  const auto attempt = [&] {
    void* host = nullptr;
    CUdeviceptr device = 0;
    const bool pinned = kind_ == Kind::kPinned;
    const CUresult status = pinned
                                ? Cuda().cuMemHostAlloc(&host, slab.capacity, 0)
                                : Cuda().cuMemAlloc(&device, slab.capacity);
    if (status == CUDA_ERROR_OUT_OF_MEMORY) return false;
    CheckCuda(status, pinned ? "cuMemHostAlloc" : "cuMemAlloc");
    slab.address = pinned ? reinterpret_cast<uintptr_t>(host) : device;
    return true;
  };
  // Four sizes per doubling, so that similar requests share buffers.
  const size_t exact = slab.capacity;
  const size_t step = std::bit_floor(exact) / 4;
  slab.capacity = (exact + step - 1) / step * step;
  if (!attempt()) {
    Trim(0);
    slab.capacity = exact;
    if (!attempt()) {
      Fail(Code::kResourceExhausted,
           "Out of {} {}: {} bytes were needed. Use smaller batches, or hold "
           "fewer of them.",
           kind_ == Kind::kPinned ? "pinned host memory for" : "memory on",
           gpu_->device().name(), size);
    }
  }
  const std::lock_guard lock(mutex_);
  largest_ = std::max(largest_, slab.capacity);
  return slab;
}

void CudaPool::Trim(size_t max_bytes) {
  std::unique_lock lock(mutex_);
  while (spare_bytes_ > max_bytes) {
    const Slab oldest = std::move(spares_.front());
    spares_.pop_front();
    spare_bytes_ -= oldest.capacity;
    lock.unlock();
    Free(*gpu_, kind_, oldest);
    lock.lock();
  }
}

CudaPool::Lease::Lease(CudaPool& pool, Slab slab)
    : pool_(pool.weak_from_this()),
      gpu_(pool.gpu_),
      kind_(pool.kind_),
      generation_(ForkGeneration()),
      slab_(std::move(slab)) {}

CudaPool::Lease::~Lease() {
  if (unfenced_ > 0 || generation_ != ForkGeneration()) return;
  const std::shared_ptr<CudaPool> pool = pool_.lock();
  if (!pool) {
    Free(*gpu_, kind_, slab_);
    return;
  }
  const std::lock_guard lock(pool->mutex_);
  pool->spare_bytes_ += slab_.capacity;
  pool->spares_.push_back(std::move(slab_));
}

char* CudaPool::Lease::data() const {
  return static_cast<char*>(AsPointer(slab_.address));
}

}  // namespace pipeline::internal
