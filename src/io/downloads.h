// The ranges of remote files that one source has asked for. Whoever asks for
// bytes that are on their way, or still held, shares them. Thread-safe.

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
  // What a Loader lends. The functions are not called after ~Downloads().
  struct Lender {
    std::shared_ptr<BufferPool> pool{};
    // Counts bytes against a budget while the result lives. Null if there is no
    // room, unless they are needed now.
    std::function<Owner(size_t bytes, bool needed)> charge{};
    std::function<void(const std::string&)> warn{};
    std::shared_ptr<RequestQueue> queue = std::make_shared<RequestQueue>();
  };
  class Chunk;

  // One file reads up to `window` bytes ahead.
  Downloads(size_t window, size_t largest_request, size_t head_bytes,
            Lender lender);
  Downloads(const Downloads&) = delete;
  Downloads& operator=(const Downloads&) = delete;
  ~Downloads();

  // What files opened on this thread use, or null.
  static Downloads*& Current();

  int64_t window() const { return window_; }
  // The largest request: a power of two.
  int64_t chunk_bytes() const { return chunk_bytes_; }

  // A chunk that holds the byte at `begin`. A new one stops at `end` or before.
  // Null if there is no room and it is not `needed`.
  std::shared_ptr<Chunk> Fetch(
      const std::shared_ptr<const RemoteObject>& object, int64_t begin,
      int64_t end, bool needed);

  // Whoever opens a file looks at its first bytes. Those of a file that is
  // opened again and again are kept, while it is among the latest.
  void KeepHead(const std::shared_ptr<const RemoteObject>& object);
  // Null unless it is kept, and holds the byte at `offset`.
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

// Dropping it cancels the request, without waiting.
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
