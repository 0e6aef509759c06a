// Dropping files from the kernel's page cache, which needs no privilege.

#ifndef PIPELINE_CLI_PAGE_CACHE_H_
#define PIPELINE_CLI_PAGE_CACHE_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "pipeline/filespec.h"

namespace pipeline::cli {

struct Eviction {
  int64_t cached_bytes = 0;     // Those that stayed in memory.
  int64_t unchecked_files = 0;  // The kernel does not say for these.
  int64_t remote_files = 0;

  bool complete() const {
    return cached_bytes == 0 && unchecked_files == 0 && remote_files == 0;
  }
  // A sentence for each way in which it is not complete.
  std::vector<std::string> Notes() const;
};

// Leaves all other files alone, and checks what became of these.
Eviction Evict(std::span<const FileInfo> files);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_PAGE_CACHE_H_
