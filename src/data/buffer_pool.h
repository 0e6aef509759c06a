// Memory for values. Reusing a buffer saves the page faults of a fresh one,
// which cost more than filling it.

#ifndef PIPELINE_DATA_BUFFER_POOL_H_
#define PIPELINE_DATA_BUFFER_POOL_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

namespace pipeline::internal {

// Keeps some memory alive.
using Owner = std::shared_ptr<const void>;

// One owner that keeps all of them alive.
Owner MergeOwners(std::vector<Owner> owners);

inline constexpr size_t kBufferAlignment = 64;

// Aligned, and not initialised.
struct Buffer {
  char* data = nullptr;
  size_t capacity = 0;
  Owner owner;
};

class BufferPool;

// Without a pool, from the heap. Throws ResourceExhausted, naming the size.
Buffer AllocateBuffer(size_t size, BufferPool* pool = nullptr);

// Thread-safe. Buffers may outlive it.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  // It keeps free buffers for reuse, up to `spare_limit` bytes.
  explicit BufferPool(size_t spare_limit);
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool();

  Buffer Allocate(size_t size);

  // For a pool that one thread uses. Until the next call, large buffers are cut
  // from the front of `area` while they fit. It must be aligned, and outlive
  // them. Returns how much of the area before was used.
  size_t CutFrom(std::span<char> area);

 private:
  struct Spare {
    char* data = nullptr;
    size_t capacity = 0;
    uint64_t freed = 0;  // The number of the Release() that brought it.
  };
  // The free buffers of one capacity. Each has a lock and cache lines of its
  // own.
  struct alignas(64) SizeClass {
    void NoteEnds();

    std::mutex mutex;
    std::list<Spare> spares;  // The most recently freed is last.
    // When the first and the last were freed, or 0 if there is none.
    std::atomic<uint64_t> oldest = 0;
    std::atomic<uint64_t> newest = 0;
  };

  Spare TakeSpare(size_t size);
  void Release(Spare spare);
  // False if there is no free buffer.
  bool FreeOldest();

  const size_t spare_limit_;
  std::vector<SizeClass> classes_;  // For the capacities up to the limit.
  std::atomic<uint64_t> releases_ = 0;
  std::atomic<size_t> spare_bytes_ = 0;
  std::span<char> area_;
  size_t area_used_ = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_DATA_BUFFER_POOL_H_
