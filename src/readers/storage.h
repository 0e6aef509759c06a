// How one source reaches its files during one pass. Tasks that wait for a
// server or a disk run on I/O threads, so that they block none of the Loader's.
// None of this changes the output. Thread-safe.

#ifndef PIPELINE_READERS_STORAGE_H_
#define PIPELINE_READERS_STORAGE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "src/io/downloads.h"
#include "src/io/remote_file.h"
#include "src/readers/source.h"

namespace pipeline::internal {

class Storage {
 public:
  // What it needs to know of the source's files.
  struct Totals {
    bool has_urls = false;
    int64_t bytes = 0;
  };

  // The room for downloads is divided among `streams` open files, and the first
  // `head_bytes` of each file are cached.
  Storage(Context& context, const Budget& budget, Totals files, size_t streams,
          size_t head_bytes);
  // Sets `run.downloads`.
  Storage(SourceRun& run, size_t streams, size_t head_bytes);

  // Whether any file is a URL.
  bool remote() const { return downloads_.has_value(); }
  // Null if none is.
  Downloads* downloads() { return downloads_ ? &*downloads_ : nullptr; }
  // Whether reads have had to wait lately.
  bool slow() const { return remote() || context_->cold_reads() > 0; }
  // All sources of the pass share it.
  const std::shared_ptr<Executor>& io_executor() const { return io_executor_; }

  // The memory that all downloads may hold, and that one stream of `bytes`
  // holds.
  int64_t capacity() const { return capacity_; }
  int64_t Footprint(int64_t bytes) const;
  int64_t window() const { return downloads_->window(); }
  int64_t chunk_bytes() const { return downloads_->chunk_bytes(); }

  // Returns a handle with which to request a file's bytes before it is opened.
  // Null for a local file, and for one that will fail to open.
  std::unique_ptr<RemoteFile> StartDownloads(const FileInfo& file);
  // Whether doing so would leave enough room for the files that are open.
  bool HasRoomToDownload() const;

  // Runs a task's read, so that it stops with the pass and a slow disk is
  // noticed.
  Block Run(const std::function<Block()>& read);

 private:
  Owner Charge(size_t bytes, bool needed);
  Block RunAndWatchDisk(const std::function<Block()>& read);

  Context* const context_;
  const Budget budget_;
  const int64_t capacity_;
  const std::shared_ptr<Executor> io_executor_;
  std::atomic<size_t> charged_ = 0;
  std::atomic<uint32_t> tasks_ = 0;
  std::optional<Downloads> downloads_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_STORAGE_H_
