#include "src/io/disk_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <random>
#include <tuple>
#include <vector>

#include "src/base/fail.h"
#include "src/base/parse.h"
#include "src/base/random.h"
#include "src/base/system/folder.h"
#include "src/base/system/process.h"
#include "src/base/url.h"
#include "src/io/crc32c.h"
#include "src/io/descriptor.h"
#include "src/io/file.h"
#include "src/io/file_systems.h"

namespace pipeline {
namespace internal {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kCacheBlock = int64_t{1} << 20;
constexpr int64_t kCachePage = int64_t{16} << 10;
using PageSums = std::array<uint32_t, kCacheBlock / kCachePage>;

int64_t OnDisk(int64_t bytes) { return (bytes + 4095) / 4096 * 4096; }

fs::file_time_type FileTimeNow() { return fs::file_time_type::clock::now(); }

fs::file_time_type ModifiedAt(const struct stat& file) {
  return std::chrono::file_clock::from_sys(
      std::chrono::sys_seconds(std::chrono::seconds(file.st_mtim.tv_sec)) +
      std::chrono::nanoseconds(file.st_mtim.tv_nsec));
}

// If listing fails, it gives the paths found until then.
std::vector<std::string> PathsIn(const std::string& folder) {
  std::vector<std::string> paths;
  ForEachEntry(folder.c_str(), [&](const dirent& entry) {
    if (entry.d_name[0] != '.') paths.push_back(JoinPath(folder, entry.d_name));
  });
  return paths;
}

// A block's file holds the sums of its pages, and then the pages.
bool LoadBlock(const fs::path& path, int64_t block_size, int64_t offset,
               std::span<char> out) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  PageSums sums;
  if (!file.ReadAll(0, {reinterpret_cast<char*>(sums.data()), sizeof sums})) {
    return false;
  }
  std::string scratch;
  while (!out.empty()) {
    const int64_t begin = offset / kCachePage * kCachePage;
    const int64_t within = offset - begin;
    // Whole pages go straight to their place.
    int64_t size = offset + std::ssize(out) == block_size
                       ? std::ssize(out)
                       : std::ssize(out) / kCachePage * kCachePage;
    char* pages = out.data();
    if (within > 0 || size == 0) {
      size = std::min(kCachePage, block_size - begin);
      scratch.resize(size);
      pages = scratch.data();
    }
    const std::string_view bytes(pages, size);
    if (!file.ReadAll(begin + int64_t{sizeof sums}, {pages, bytes.size()})) {
      return false;
    }
    for (int64_t at = 0; at < size; at += kCachePage) {
      if (Crc32c(bytes.substr(at, kCachePage)) !=
          sums.at((begin + at) / kCachePage)) {
        return false;
      }
    }
    if (pages != out.data()) {
      size = static_cast<int64_t>(bytes.copy(out.data(), out.size(), within));
    }
    offset += size;
    out = out.subspan(size);
  }
  futimens(file.get(), nullptr);  // Marks it as in use.
  return true;
}

// The file that holds the number of bytes in use, locked against other threads
// and processes. A block is made, renamed and evicted only under this lock.
class LockedUsageFile {
 public:
  explicit LockedUsageFile(const fs::path& folder)
      : file_(open(JoinPath(folder, "used").c_str(),
                   O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
    if (file_.get() < 0) FailErrno("write in", folder.native());
    while (flock(file_.get(), LOCK_EX) != 0) {
      if (errno != EINTR) FailErrno("lock", folder.native());
    }
  }
  LockedUsageFile(const LockedUsageFile&) = delete;
  LockedUsageFile& operator=(const LockedUsageFile&) = delete;
  // Closing would not release it if a child has been forked meanwhile.
  ~LockedUsageFile() { flock(file_.get(), LOCK_UN); }

  const Descriptor* operator->() const { return &file_; }

 private:
  Descriptor file_;
};

// An eviction that listed a block's old name would not find it, and would leave
// it out of the count. So this takes the lock.
bool RenameBlock(const fs::path& folder, const fs::path& from,
                 const fs::path& to) {
  const LockedUsageFile usage(folder);
  return rename(from.c_str(), to.c_str()) == 0;
}

// Guarded by ProcessMutex(). Empty until SetDiskCache() is called.
std::optional<std::shared_ptr<DiskCache>>& ChosenCache() {
  static auto& chosen = *new std::optional<std::shared_ptr<DiskCache>>;
  return chosen;
}

void ChooseFromEnvironment() {
  const char* folder = std::getenv("INFEED_DISK_CACHE");
  const char* limit = std::getenv("INFEED_DISK_CACHE_BYTES");
  if (folder == nullptr) return SetDiskCache("");
  if (limit == nullptr) return SetDiskCache(folder);
  const int64_t bytes = ParseDigits(limit).value_or(0);
  if (bytes == 0) {
    FailArgument(
        "INFEED_DISK_CACHE_BYTES is {}, but must be a number of bytes.",
        Quote(limit));
  }
  SetDiskCache(folder, bytes);
}

}  // namespace

DiskCache::DiskCache(const std::string& folder, int64_t max_bytes)
    // Only what is in a folder of its own is ever removed.
    : folder_(JoinPath(fs::absolute(folder), "infeed-blocks-1")),
      max_bytes_(max_bytes),
      // Files get their times from a coarser clock.
      opened_(FileTimeNow() - std::chrono::milliseconds(20)),
      full_until_(opened_) {}

std::shared_ptr<DiskCache> DiskCache::Current() {
  while (true) {
    {
      const std::lock_guard lock(ProcessMutex());
      if (const auto& chosen = ChosenCache()) return *chosen;
    }
    ChooseFromEnvironment();
  }
}

fs::path DiskCache::PathOf(const FileInfo& file, int64_t block) const {
  const std::string key = fmt::format("{}\n{}\n{}", WithoutSignature(file.name),
                                      file.version, file.size);
  const uint64_t hash = HashBytes(key, 1);
  return JoinPath(folder_,
                  fmt::format("{:02x}/{:016x}{:016x}-{}", (hash + block) % 256,
                              hash, HashBytes(key, 2), block));
}

bool DiskCache::accepting() const {
  return !broken_ && FileTimeNow() >= full_until_.load();
}

void DiskCache::Read(const RemoteObject& object, int64_t offset,
                     std::span<char> out, const std::stop_token& stop,
                     const Warn& warn) {
  const FileInfo& file = object.info;
  if (file.version.empty()) {
    if (!warned_of_version_.exchange(true)) {
      warn(
          fmt::format("{} is not cached, since it has no version, such as an "
                      "ETag, that would show a change.",
                      Quote(file.name)));
    }
    return ReadFully(*object.file_system, file, offset, out, stop);
  }
  // One request covers all that is missing.
  const int64_t end = offset + std::ssize(out);
  int64_t first = end;
  int64_t last = offset;
  for (int64_t at = offset; at < end;) {
    const int64_t block = at / kCacheBlock * kCacheBlock;
    const int64_t next = std::min(block + kCacheBlock, end);
    if (!LoadBlock(PathOf(file, at / kCacheBlock),
                   std::min(kCacheBlock, file.size - block), at - block,
                   out.subspan(at - offset, next - at))) {
      first = std::min(first, at);
      last = next;
    }
    at = next;
  }
  if (first >= last) return;
  out = out.subspan(first - offset, last - first);
  if (!accepting()) {
    return ReadFully(*object.file_system, file, first, out, stop);
  }

  const int64_t begin = first / kCacheBlock * kCacheBlock;
  const size_t size =
      std::min((last + kCacheBlock - 1) / kCacheBlock * kCacheBlock,
               file.size) -
      begin;
  const Buffer wider = size > out.size() ? AllocateBuffer(size) : Buffer();
  char* data = wider.data != nullptr ? wider.data : out.data();
  ReadFully(*object.file_system, file, begin, {data, size}, stop);
  const std::string_view blocks(data, size);
  if (data != out.data()) blocks.copy(out.data(), out.size(), first - begin);
  try {
    for (int64_t at = 0; at < std::ssize(blocks); at += kCacheBlock) {
      Store(PathOf(file, (begin + at) / kCacheBlock),
            blocks.substr(at, kCacheBlock));
    }
  } catch (const Error& error) {
    if (broken_.exchange(true)) return;
    warn(fmt::format("The disk cache is turned off. {}", error.message()));
  }
}

void DiskCache::Store(const fs::path& path, std::string_view block) {
  PageSums sums{};
  for (int64_t at = 0; at < std::ssize(block); at += kCachePage) {
    sums.at(at / kCachePage) = Crc32c(block.substr(at, kCachePage));
  }
  const fs::path partial =
      fmt::format("{}.{:08x}.partial", path.native(), std::random_device()());
  try {
    if (!Reserve(partial, std::ssize(block) + int64_t{sizeof sums})) return;
    const Descriptor file(open(partial.c_str(), O_WRONLY | O_CLOEXEC));
    const bool stored =
        file.get() >= 0 &&
        file.WriteAll(0, {reinterpret_cast<char*>(sums.data()), sizeof sums}) &&
        file.WriteAll(sizeof sums, block) &&
        RenameBlock(folder_, partial, path);
    // Another process may have evicted it meanwhile.
    if (!stored && errno != ENOENT) FailErrno("write in", folder_.native());
  } catch (const Error&) {
    unlink(partial.c_str());
    throw;
  }
}

bool DiskCache::Reserve(const fs::path& path, int64_t bytes) {
  std::error_code ignored;  // open() reports it.
  if (!fs::exists(path.parent_path(), ignored)) {
    fs::create_directories(folder_.parent_path(), ignored);
    mkdir(folder_.c_str(), 0700);  // The data may have needed credentials.
    mkdir(path.parent_path().c_str(), 0777);
  }
  // A kill or a block stored twice makes the count too high, which the next
  // eviction mends.
  const LockedUsageFile usage(folder_);
  if (!accepting()) return false;
  int64_t used = 0;
  const std::span<char> stored(reinterpret_cast<char*>(&used), sizeof used);
  const int64_t max_used = max_bytes_ - OnDisk(bytes);
  if (!usage->ReadAll(0, stored) || used < 0 || used > max_used) used = Evict();
  const bool fits = used <= max_used;
  if (fits) {
    used += OnDisk(bytes);
  } else {
    full_until_ = FileTimeNow() + std::chrono::minutes(10);
  }
  if (!usage->WriteAll(0, {stored.data(), stored.size()})) {
    FailErrno("write in", folder_.native());
  }
  if (!fits) return false;
  // Under the lock, so that an eviction counts it.
  const Descriptor file(
      open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (file.get() < 0 || ftruncate(file.get(), bytes) != 0) {
    FailErrno("write in", folder_.native());
  }
  return true;
}

// Each epoch reads the blocks again, so evicting the least recently used would
// drop each block just before it is needed. Instead, blocks that this run has
// used stay. A cache of half the data then saves half the downloads.
int64_t DiskCache::Evict() {
  const auto idle = std::max(opened_, FileTimeNow() - std::chrono::hours(24));
  std::vector<std::tuple<fs::file_time_type, int64_t, std::string>> unused;
  int64_t used = 0;
  for (const std::string& part : PathsIn(folder_)) {
    // A link may lead to files that are not the cache's.
    struct stat info {};
    if (lstat(part.c_str(), &info) != 0 || !S_ISDIR(info.st_mode)) continue;
    for (std::string& path : PathsIn(part)) {
      if (stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) continue;
      const int64_t size = OnDisk(info.st_size);
      used += size;
      const fs::file_time_type time = ModifiedAt(info);
      if (time < idle) unused.emplace_back(time, size, std::move(path));
    }
  }
  std::sort(unused.begin(), unused.end());
  const int64_t goal = max_bytes_ - std::max(max_bytes_ / 8, 2 * kCacheBlock);
  for (const auto& [time, size, path] : unused) {
    if (used <= goal) break;
    if (unlink(path.c_str()) == 0) used -= size;
  }
  return used;
}

}  // namespace internal

void SetDiskCache(const std::string& folder, int64_t max_bytes) {
  internal::CheckPath(folder);
  if (internal::IsRemote(folder)) {
    internal::FailArgument("The disk cache is {}, but must be a local folder.",
                           internal::Quote(folder));
  }
  internal::CheckPositive("max_bytes", max_bytes);
  auto cache = folder.empty()
                   ? nullptr
                   : std::make_shared<internal::DiskCache>(folder, max_bytes);
  const std::lock_guard lock(internal::ProcessMutex());
  internal::ChosenCache() = std::move(cache);
}

}  // namespace pipeline
