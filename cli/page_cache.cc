#include "cli/page_cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <optional>

#include "cli/messages.h"

namespace pipeline::cli {
namespace {

// How much of the file is in the cache. Mapping it reads none of it.
std::optional<int64_t> CachedBytes(int descriptor, int64_t size) {
  constexpr int64_t kWindow = int64_t{1} << 30;
  const int64_t page = sysconf(_SC_PAGESIZE);
  std::vector<unsigned char> pages;
  int64_t bytes = 0;
  for (int64_t start = 0; start < size; start += kWindow) {
    const int64_t length = std::min(kWindow, size - start);
    void* map = mmap(nullptr, length, PROT_READ, MAP_SHARED, descriptor, start);
    if (map == MAP_FAILED) return std::nullopt;
    pages.resize((length + page - 1) / page);
    const bool known = mincore(map, length, pages.data()) == 0;
    munmap(map, length);
    if (!known) return std::nullopt;
    for (const unsigned char flags : pages) bytes += (flags & 1) * page;
  }
  return std::min(bytes, size);
}

// What stays in the cache, if that can be known.
std::optional<int64_t> EvictOpenFile(int descriptor, const std::string& path) {
  struct stat status = {};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
    return std::nullopt;
  }
  posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
  std::optional<int64_t> cached = CachedBytes(descriptor, status.st_size);
  if (cached == 0) return cached;
  // Pages that are not yet on the disk stay.
  fdatasync(descriptor);
  posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
  cached = CachedBytes(descriptor, status.st_size);
  // Linux tells anybody but these that every page is cached.
  const bool trusted = geteuid() == 0 || geteuid() == status.st_uid ||
                       faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0;
  return trusted || cached != status.st_size ? cached : std::nullopt;
}

}  // namespace

std::vector<std::string> Eviction::Notes() const {
  std::vector<std::string> notes;
  if (cached_bytes > 0) {
    notes.push_back(fmt::format(
        "The run was not cold: {} stayed in memory, as files do on tmpfs or "
        "while a process maps them.",
        ByteCount(cached_bytes)));
  }
  if (unchecked_files > 0) {
    notes.push_back(fmt::format(
        "It is not known whether {} left the cache. Linux tells that only of "
        "regular files that you own or may write.",
        Counted(unchecked_files, "file")));
  }
  if (remote_files > 0) {
    notes.push_back(fmt::format(
        "--cold does nothing for {}: it cannot empty a server's cache, and "
        "leaves the disk cache alone.",
        Counted(remote_files, "URL")));
  }
  return notes;
}

Eviction Evict(std::span<const FileInfo> files) {
  Eviction eviction;
  for (const FileInfo& file : files) {
    const int descriptor =
        open(file.name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
      const bool remote = file.name.find("://") != std::string::npos;
      ++(remote ? eviction.remote_files : eviction.unchecked_files);
      continue;
    }
    const std::optional<int64_t> cached = EvictOpenFile(descriptor, file.name);
    close(descriptor);
    eviction.cached_bytes += cached.value_or(0);
    eviction.unchecked_files += cached ? 0 : 1;
  }
  return eviction;
}

}  // namespace pipeline::cli
