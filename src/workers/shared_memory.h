// Memory that a trainer shares with its worker processes. It is in anonymous
// files, so it does not depend on the size of /dev/shm, and ends with the last
// process that has it.

#ifndef PIPELINE_WORKERS_SHARED_MEMORY_H_
#define PIPELINE_WORKERS_SHARED_MEMORY_H_

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "src/io/descriptor.h"

namespace pipeline::internal {

// The same open file under a number above 2. A process may have closed its
// standard streams, and a worker must not take this for one of them.
int AboveStandardStreams(int descriptor);

// For one thread at a time. Only the pages that are touched take memory.
class SharedFile {
 public:
  // A new and empty one.
  SharedFile();
  // Takes over one that was inherited.
  explicit SharedFile(int descriptor) : file_(descriptor) {}

  const Descriptor& file() const { return file_; }

  // The file's first `size` bytes, which it grows to have. Earlier results stay
  // valid while something shares them.
  std::shared_ptr<char> Map(size_t size);
  // Gives back the memory from there on, which then reads as zeros.
  void FreeFrom(size_t offset) const;

 private:
  Descriptor file_;
  std::shared_ptr<char> mapping_;
  size_t mapped_ = 0;
};

// Lends parts of a SharedFile for replies, so that rows can be views of where a
// worker wrote them. It prefers the lowest, whose pages are mapped already.
// Thread-safe.
class ReplyArena : public std::enable_shared_from_this<ReplyArena> {
 public:
  struct Part {
    size_t offset = 0;
    size_t size = 0;
  };

  explicit ReplyArena(size_t size);

  const Descriptor& file() const { return file_.file(); }
  size_t size() const { return size_; }
  const char* data() const { return data_.get(); }

  // Null if there is no room. The part is free again when the result is gone.
  std::shared_ptr<const Part> Lend(size_t size);

 private:
  const size_t size_;
  SharedFile file_;
  const std::shared_ptr<char> data_;
  std::mutex mutex_;
  std::map<size_t, size_t> lent_;  // Sizes, by offset.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_WORKERS_SHARED_MEMORY_H_
