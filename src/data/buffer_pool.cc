#include "src/data/buffer_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <new>
#include <utility>

#include "src/base/fail.h"
#include "src/base/poison.h"
#include "src/base/system/process.h"

namespace pipeline::internal {
namespace {

// Below this, malloc reuses memory well by itself.
constexpr size_t kMinPooled = size_t{16} << 10;
constexpr size_t kHugePage = size_t{2} << 20;

size_t RoundUp(size_t size, size_t step) {
  return (size + step - 1) / step * step;
}

// There are four capacities for each doubling, so that similar requests share
// buffers.
size_t CapacityFor(size_t size) {
  return RoundUp(size, std::bit_floor(size) / 4);
}

// Numbers the capacities from kMinPooled on. Any other size rounds down.
size_t ClassOf(size_t capacity) {
  const size_t doublings = std::bit_width(capacity / kMinPooled) - 1;
  return 4 * doublings + capacity / (std::bit_floor(capacity) / 4) - 4;
}

[[noreturn]] void FailAllocation(size_t size) {
  Fail(Code::kResourceExhausted, "Out of memory: {} bytes were needed.", size);
}

char* AllocateAligned(size_t size) {
  const size_t alignment = size >= 2 * kHugePage ? kHugePage : kBufferAlignment;
  void* data = nullptr;
  if (posix_memalign(&data, alignment, size) != 0) FailAllocation(size);
  if (alignment == kHugePage) madvise(data, size, MADV_HUGEPAGE);
  return static_cast<char*>(data);
}

// Maps the pages in one call, which is quicker than a page fault for each and
// so brings the first batch sooner. Kernels before Linux 5.14 refuse, which
// does no harm.
void Populate([[maybe_unused]] char* data, [[maybe_unused]] size_t size) {
#ifdef MADV_POPULATE_WRITE
  constexpr size_t kPage = 4096;
  if (size < 32 * kPage || size >= 2 * kHugePage) return;
  const size_t skipped = -reinterpret_cast<uintptr_t>(data) % kPage;
  madvise(data + skipped, size - skipped, MADV_POPULATE_WRITE);
#endif
}

}  // namespace

Owner MergeOwners(std::vector<Owner> owners) {
  if (owners.empty()) return nullptr;
  if (owners.size() == 1) return std::move(owners[0]);
  return std::make_shared<const std::vector<Owner>>(std::move(owners));
}

Buffer AllocateBuffer(size_t size, BufferPool* pool) {
  if (pool != nullptr) return pool->Allocate(size);
  if (size >= kMinPooled || kAddressSanitizer) {
    char* data = AllocateAligned(size);
    return {data, size, Owner(data, std::free)};
  }
  // The bytes share one allocation with their reference count. Even a small
  // buffer is aligned, because JAX copies an array that is not.
  size_t room = size + kBufferAlignment;
  auto storage = std::make_shared_for_overwrite<char[]>(room);  // NOLINT
  void* data = storage.get();
  std::align(kBufferAlignment, size, data, room);
  return {static_cast<char*>(data), size, std::move(storage)};
}

BufferPool::BufferPool(size_t spare_limit)
    : spare_limit_(spare_limit),
      classes_(spare_limit < kMinPooled ? 0 : ClassOf(spare_limit) + 1) {}

BufferPool::~BufferPool() {
  for (const SizeClass& each : classes_) {
    for (const Spare spare : each.spares) std::free(spare.data);
  }
}

Buffer BufferPool::Allocate(size_t size) {
  // Reuse and slack would hide uses after free and overflows from a sanitizer.
  if (size < kMinPooled || kAddressSanitizer) return AllocateBuffer(size);
  if (const size_t cut = RoundUp(size, kBufferAlignment);
      cut <= area_.size() - area_used_) {
    char* data = area_.data() + std::exchange(area_used_, area_used_ + cut);
    return {data, cut, Owner(data, [](const void* /*data*/) {})};
  }
  Spare spare = TakeSpare(size);
  if (spare.data == nullptr) {
    spare.capacity = CapacityFor(size);
    spare.data = AllocateAligned(spare.capacity);
    Populate(spare.data, size);
  }
  auto release = [pool = weak_from_this(), spare,
                  generation = ForkGeneration()](const void*) {
    const auto alive = generation == ForkGeneration() ? pool.lock() : nullptr;
    if (alive) {
      alive->Release(spare);
    } else {
      std::free(spare.data);
    }
  };
  return {spare.data, spare.capacity, Owner(spare.data, std::move(release))};
}

size_t BufferPool::CutFrom(std::span<char> area) {
  area_ = area;
  return std::exchange(area_used_, 0);
}

void BufferPool::SizeClass::NoteEnds() {
  oldest.store(spares.empty() ? 0 : spares.front().freed,
               std::memory_order_relaxed);
  newest.store(spares.empty() ? 0 : spares.back().freed,
               std::memory_order_relaxed);
}

// Of those at most half as large again, it takes the most recently freed, which
// is the likeliest to be in a cache.
BufferPool::Spare BufferPool::TakeSpare(size_t size) {
  if (size > spare_limit_) return {};
  const size_t end = std::min(ClassOf(size + size / 2) + 1, classes_.size());
  while (true) {
    SizeClass* best = nullptr;
    uint64_t latest = 0;
    for (size_t i = ClassOf(CapacityFor(size)); i < end; ++i) {
      const uint64_t freed = classes_[i].newest.load(std::memory_order_relaxed);
      if (freed <= latest) continue;
      best = &classes_[i];
      latest = freed;
    }
    if (best == nullptr) return {};
    const std::lock_guard lock(best->mutex);
    if (best->spares.empty()) continue;  // Another thread was quicker.
    const Spare spare = best->spares.back();
    best->spares.pop_back();
    best->NoteEnds();
    spare_bytes_ -= spare.capacity;
    return spare;
  }
}

void BufferPool::Release(Spare spare) {
  if (spare.capacity > spare_limit_) return std::free(spare.data);
  SizeClass& home = classes_[ClassOf(spare.capacity)];
  try {
    const std::lock_guard lock(home.mutex);
    spare.freed = ++releases_;
    home.spares.push_back(spare);
    home.NoteEnds();
    spare_bytes_ += spare.capacity;
  } catch (const std::bad_alloc&) {
    return std::free(spare.data);  // A destructor must not throw.
  }
  while (spare_bytes_ > spare_limit_ && FreeOldest()) {
  }
}

bool BufferPool::FreeOldest() {
  SizeClass* best = nullptr;
  uint64_t earliest = UINT64_MAX;
  for (SizeClass& each : classes_) {
    const uint64_t freed = each.oldest.load(std::memory_order_relaxed);
    if (freed == 0 || freed >= earliest) continue;
    best = &each;
    earliest = freed;
  }
  if (best == nullptr) return false;
  std::unique_lock lock(best->mutex);
  if (best->spares.empty()) return true;  // Another thread was quicker.
  const Spare spare = best->spares.front();
  best->spares.pop_front();
  best->NoteEnds();
  spare_bytes_ -= spare.capacity;
  lock.unlock();
  std::free(spare.data);
  return true;
}

}  // namespace pipeline::internal
