// Memory for payloads. Reusing a buffer saves the page faults of a fresh one,
// which cost more than filling it.

#ifndef PIPELINE_DATA_BUFFER_POOL_H_
#define PIPELINE_DATA_BUFFER_POOL_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "src/base/poison.h"

namespace pipeline::internal {

// Keeps some memory alive.
using Owner = std::shared_ptr<const void>;

// One owner that stands for all of them.
Owner MergeOwners(std::vector<Owner> owners);

// Not initialised, and aligned to 64 bytes.
struct Buffer {
  char* data = nullptr;
  size_t capacity = 0;
  Owner owner;
};

// From the heap. Throws ResourceExhausted, naming the size.
Buffer AllocateBuffer(size_t size);

// Thread-safe. Buffers may outlive it.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  // Keeps at most `spare_limit` bytes that nobody uses.
  explicit BufferPool(size_t spare_limit);
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool();

  Buffer Allocate(size_t size);

 private:
  struct Spare {
    char* data = nullptr;
    size_t capacity = 0;
  };

  Spare TakeSpare(size_t size);
  void Release(Spare spare);

  const size_t spare_limit_;
  std::mutex mutex_;
  std::deque<Spare> spares_;  // The warmest is last.
  size_t spare_bytes_ = 0;
};

// Hands out consecutive parts of pooled buffers, for outputs of unknown size.
class Arena {
 public:
  Arena(BufferPool& pool, size_t chunk_size)
      : Arena(pool, chunk_size, chunk_size) {}
  // Its chunks grow from one size to the other.
  Arena(BufferPool& pool, size_t first_chunk_size, size_t max_chunk_size)
      : pool_(&pool),
        chunk_size_(first_chunk_size),
        max_chunk_size_(max_chunk_size) {}

  // Room for `size` bytes, of which Commit() keeps the first few. It is aligned
  // as far as all sizes committed so far are.
  char* Reserve(size_t size) {
    if (room_ < size || next_ == nullptr) Grow(size);
    Unpoison(next_, size);
    return next_;
  }
  void Commit(size_t size) {
    next_ += size;
    room_ -= size;
    used_ += size;
  }
  size_t used() const { return used_; }
  Owner Finish() { return MergeOwners(std::move(chunks_)); }

 private:
  void Grow(size_t size);

  BufferPool* pool_;
  size_t chunk_size_;
  size_t max_chunk_size_;
  std::vector<Owner> chunks_;
  char* next_ = nullptr;
  size_t room_ = 0;
  size_t used_ = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_DATA_BUFFER_POOL_H_
