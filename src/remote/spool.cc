#include "src/remote/spool.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <list>
#include <utility>

#include "src/base/fail.h"
#include "src/base/system/process.h"
#include "src/io/file.h"
#include "src/io/io_threads.h"
#include "src/remote/response.h"

namespace pipeline::internal {
namespace {

struct KeptSpools {
  struct Entry {
    FileInfo file;
    std::shared_ptr<Spool> spool;
  };

  // Finds an entry, and moves it to the front. The caller holds the mutex.
  Entry* Use(const FileInfo& file) {
    const auto found = std::ranges::find_if(entries, [&](const Entry& entry) {
      return entry.file.name == file.name && entry.file.size == file.size &&
             entry.file.version == file.version;
    });
    if (found == entries.end()) return nullptr;
    entries.splice(entries.begin(), entries, found);
    return &*found;
  }

  std::mutex mutex;
  std::list<Entry> entries;
};

// It has no name, so nothing is left behind.
int OpenTemporary() {
  std::string folder = GetEnv("TMPDIR");
  if (folder.empty()) folder = "/tmp";
  std::string path = folder + "/infeed-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) FailErrno("make a temporary file in", folder);
  unlink(path.c_str());
  return descriptor;
}

}  // namespace

Spool::Spool(std::string name, Source source)
    : name_(std::move(name)),
      source_(std::move(source)),
      file_(OpenTemporary()) {}

std::shared_ptr<Spool> Spool::Find(const FileInfo& file) {
  auto& kept = PerProcess<KeptSpools>();
  const std::lock_guard lock(kept.mutex);
  const KeptSpools::Entry* entry = kept.Use(file);
  return entry != nullptr ? entry->spool : nullptr;
}

std::shared_ptr<Spool> Spool::Keep(const FileInfo& file,
                                   std::shared_ptr<Spool> spool, bool replace) {
  // A shuffle reads this many in turn, however large they are.
  constexpr size_t kAlwaysKept = 20;
  const auto max_kept = static_cast<size_t>(
      std::clamp<int64_t>(DescriptorLimit() / 8, kAlwaysKept, 128));
  constexpr int64_t kMaxBytes = int64_t{1} << 30;
  auto& kept = PerProcess<KeptSpools>();
  const std::lock_guard lock(kept.mutex);
  if (KeptSpools::Entry* entry = kept.Use(file)) {
    if (replace) entry->spool = std::move(spool);
    return entry->spool;
  }
  kept.entries.push_front({file, spool});
  size_t count = 0;
  int64_t bytes = 0;
  kept.entries.remove_if([&](const KeptSpools::Entry& entry) {
    bytes += entry.file.size;
    return ++count > (bytes > kMaxBytes ? kAlwaysKept : max_kept);
  });
  return spool;
}

void Spool::Download(int64_t offset) {
  constexpr std::chrono::seconds kMaxIdle(30);
  bool wanted = true;
  std::exception_ptr error;
  try {
    source_(offset, [&](int64_t at, std::string_view bytes) {
      // With no version, only this shows that two downloads are of one file.
      std::string old(std::min(offset - at, std::ssize(bytes)), '\0');
      if (!file_.ReadAll(at, old))
        FailErrno("read the temporary copy of", name_);
      if (!bytes.starts_with(old)) FailChanged(name_, "two downloads differ");
      bytes.remove_prefix(old.size());
      if (!file_.WriteAll(offset, bytes)) {
        FailErrno("write a temporary copy of", name_);
      }
      offset += std::ssize(bytes);
      const std::lock_guard lock(mutex_);
      filled_ = offset;
      grown_.notify_all();
      return wanted = std::chrono::steady_clock::now() - used_ <= kMaxIdle;
    });
  } catch (...) {
    error = std::current_exception();
  }
  End(wanted && !error, error);
}

void Spool::End(bool complete, std::exception_ptr error) {
  const std::lock_guard lock(mutex_);
  running_ = false;
  complete_ = complete;
  error_ = std::move(error);
  grown_.notify_all();
}

int64_t Spool::WaitFor(int64_t end, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto ready = [&] {
    used_ = std::chrono::steady_clock::now();
    return filled_ >= end || complete_;
  };
  while (!ready()) {
    if (!std::exchange(running_, true)) {
      const int64_t offset = filled_;
      lock.unlock();
      try {
        RunOnIoThread(
            [self = shared_from_this(), offset] { self->Download(offset); });
      } catch (const std::exception&) {
        End(false, std::current_exception());
      }
      lock.lock();
    }
    WaitForStorage(grown_, lock, stop, [&] { return ready() || !running_; });
    if (!ready() && error_) ThrowCopyOf(error_);
  }
  return filled_;
}

int64_t Spool::Size(const std::stop_token& stop) {
  return WaitFor(INT64_MAX, stop);
}

size_t Spool::Read(int64_t offset, std::span<char> out,
                   const std::stop_token& stop) {
  const int64_t filled = WaitFor(offset + std::ssize(out), stop);
  out = out.first(std::clamp<int64_t>(filled - offset, 0, std::ssize(out)));
  if (!file_.ReadAll(offset, out)) {
    FailErrno("read the temporary copy of", name_);
  }
  return out.size();
}

}  // namespace pipeline::internal
