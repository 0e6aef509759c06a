// The ranges of remote files that one source has requested. Readers that need
// the same bytes share one request, while it runs or its result is held.
// Thread-safe.

#ifndef PIPELINE_IO_DOWNLOADS_H_
#define PIPELINE_IO_DOWNLOADS_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "pipeline/file_system.h"
#include "src/data/buffer_pool.h"
#include "src/io/request_queue.h"

namespace pipeline::internal {

struct RemoteObject {
  FileInfo info;
  std::shared_ptr<FileSystem> file_system;
};

class Downloads {
 public:
  // What the downloads use of their Loader. The functions are not called after
  // ~Downloads().
  struct LoaderResources {
    std::shared_ptr<BufferPool> pool{};
    // Counts bytes against the budget until the result is destroyed. Returns
    // null if there is no room and the bytes are not `needed` now.
    std::function<Owner(size_t bytes, bool needed)> charge{};
    std::function<void(const std::string&)> warn{};
    std::shared_ptr<RequestQueue> queue = std::make_shared<RequestQueue>();
  };
  class Chunk;

  // One file reads up to `window` bytes ahead.
  Downloads(size_t window, size_t largest_request, size_t head_bytes,
            LoaderResources resources);
  Downloads(const Downloads&) = delete;
  Downloads& operator=(const Downloads&) = delete;
  ~Downloads();

  int64_t window() const { return window_; }
  // The largest request: a power of two.
  int64_t chunk_bytes() const { return chunk_bytes_; }

  // A chunk that holds the byte at `begin`. A new one stops at `end` or before.
  // Null if there is no room and it is not `needed`.
  std::shared_ptr<Chunk> Fetch(
      const std::shared_ptr<const RemoteObject>& object, int64_t begin,
      int64_t end, bool needed);

  // Keeps a file's first bytes, which each reader of one of its splits will
  // sniff. Only the most recent files' heads are kept.
  void KeepHead(const std::shared_ptr<const RemoteObject>& object);
  // The file's head, if it is kept and holds the byte at `offset`; else null.
  std::shared_ptr<Chunk> HeadOf(const std::string& name, int64_t offset);

 private:
  struct Transfer;
  struct Shared;

  int64_t window_;
  int64_t chunk_bytes_;
  int64_t head_bytes_;
  std::shared_ptr<Shared> shared_;
  // Under the lock of `shared_`.
  std::unordered_map<std::string, std::shared_ptr<Chunk>> heads_;
  std::deque<std::string> head_order_;
};

// One request and its bytes. Destroying it cancels the request, without
// waiting.
class Downloads::Chunk {
 public:
  Chunk(std::shared_ptr<Transfer> transfer, Owner charge);
  Chunk(const Chunk&) = delete;
  Chunk& operator=(const Chunk&) = delete;
  ~Chunk();

  int64_t begin() const;
  int64_t end() const;
  // Its bytes from `offset` on, once they are there. Throws the request's
  // error.
  std::string_view Wait(int64_t offset);

 private:
  Shared* shared_;  // The transfer keeps it.
  std::shared_ptr<Transfer> transfer_;
  Owner charge_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_IO_DOWNLOADS_H_
