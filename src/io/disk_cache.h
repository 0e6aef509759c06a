// Blocks of remote files in a folder that processes share. Thread-safe.
//
// Each block is a file. It gets its final name only when it is complete, and
// each of its pages has a checksum, so what a kill or a crash leaves is never
// used.
//
// This is version 1 of the stored layout, all below `infeed-blocks-1/`:
//
//   used       The number of bytes in use. It is also the lock file.
//   XX/HASH-N  Block N, of up to 1 MiB, of one remote file. HASH is 128 bits in
//              hex, from its URL without a signature, its version and its size.
//              XX spreads the blocks over 256 folders.
//
// A block's file holds 64 CRC-32Cs, one for each page of 16 KiB, and then the
// pages. Its modification time says when it was last used.

#ifndef PIPELINE_IO_DISK_CACHE_H_
#define PIPELINE_IO_DISK_CACHE_H_

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>

#include "src/io/downloads.h"

namespace pipeline::internal {

class DiskCache {
 public:
  using Warn = std::function<void(const std::string&)>;

  DiskCache(const std::string& folder, int64_t max_bytes);

  // The process's cache, or null if it has none.
  static std::shared_ptr<DiskCache> Current();

  // Fills `out`, and downloads and keeps the blocks that it lacks. Trouble with
  // the disk is never an error.
  void Read(const RemoteObject& object, int64_t offset, std::span<char> out,
            const std::stop_token& stop, const Warn& warn);

 private:
  std::filesystem::path PathOf(const FileInfo& file, int64_t block) const;
  void Store(const std::filesystem::path& path, std::string_view block);
  // Counts `bytes` as used, and makes a file that large. False if it is full.
  bool Reserve(const std::filesystem::path& path, int64_t bytes);
  // Removes blocks that this run has not used. Returns the bytes still in use.
  int64_t Evict();
  bool accepting() const;

  std::filesystem::path folder_;
  int64_t max_bytes_;
  std::filesystem::file_time_type opened_;
  std::atomic<bool> broken_ = false;
  std::atomic<bool> warned_of_version_ = false;
  std::atomic<std::filesystem::file_time_type> full_until_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_IO_DISK_CACHE_H_
