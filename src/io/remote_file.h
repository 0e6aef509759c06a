// Reads a URL through a window of overlapping requests. Not thread-safe.

#ifndef PIPELINE_IO_REMOTE_FILE_H_
#define PIPELINE_IO_REMOTE_FILE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>

#include "src/io/downloads.h"

namespace pipeline::internal {

class RemoteFile {
 public:
  // Reads through `shared`, which must outlive it. If that is null, it has
  // downloads of its own, which hold up to `window` bytes.
  RemoteFile(const FileInfo& info, Downloads* shared, size_t window = 0);
  RemoteFile(const RemoteFile&) = delete;
  RemoteFile& operator=(const RemoteFile&) = delete;
  ~RemoteFile();

  // Requests the start of a range, up to the window or `max_bytes`, without
  // waiting. If the range is not the whole file, it also requests the file's
  // head. Returns false if the budget had no room for some of that.
  bool Prefetch(int64_t begin, int64_t end, int64_t max_bytes = INT64_MAX);
  size_t ReadAt(int64_t offset, std::span<char> out);

  const FileInfo& info() const { return object_->info; }

 private:
  using ChunkPtr = std::shared_ptr<Downloads::Chunk>;

  struct State {
    std::unique_ptr<Downloads> own;
    std::deque<ChunkPtr> chunks;  // Without gaps.
  };

  ChunkPtr ChunkAt(int64_t offset, int64_t wanted_end);
  bool Extend(int64_t from, int64_t horizon, int64_t end);

  std::shared_ptr<const RemoteObject> object_;
  Downloads* downloads_;
  std::unique_ptr<State> state_ = std::make_unique<State>();
  uint32_t generation_;
  int64_t begin_ = 0;  // The range given to Prefetch().
  int64_t end_ = 0;
  int64_t run_begin_ = 0;  // Where the latest sequential reads began.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_IO_REMOTE_FILE_H_
