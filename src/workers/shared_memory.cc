#include "src/workers/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>

#include "src/base/fail.h"
#include "src/base/system/process.h"
#include "src/io/file.h"

namespace pipeline::internal {
namespace {

constexpr const char* kSharedName = "the memory of the workers";

}  // namespace

int AboveStandardStreams(int descriptor) {
  if (descriptor < 0 || descriptor > STDERR_FILENO) return descriptor;
  const Descriptor low(descriptor);
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-vararg)
  return fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

SharedFile::SharedFile()
    : file_(AboveStandardStreams(memfd_create("infeed", MFD_CLOEXEC))) {
  if (file_.get() < 0) FailErrno("make", kSharedName);
}

std::shared_ptr<char> SharedFile::Map(size_t size) {
  if (size <= mapped_) return mapping_;
  size = std::max(size, 2 * mapped_);
  struct stat info {};
  if (fstat(file_.get(), &info) != 0 ||
      (std::cmp_less(info.st_size, size) &&
       ftruncate(file_.get(), static_cast<off_t>(size)) != 0))
    FailErrno("grow", kSharedName);
  void* data =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  if (data == MAP_FAILED) FailErrno("map", kSharedName);
  mapping_.reset(static_cast<char*>(data),
                 [size](char* mapped) { munmap(mapped, size); });
  mapped_ = size;
  return mapping_;
}

void SharedFile::FreeFrom(size_t offset) const {
  if (offset >= mapped_) return;
  fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
            static_cast<off_t>(offset), static_cast<off_t>(mapped_ - offset));
}

ReplyArena::ReplyArena(size_t size) : size_(size), data_(file_.Map(size)) {}

std::shared_ptr<const ReplyArena::Part> ReplyArena::Lend(size_t size) {
  constexpr size_t kPage = 4096;
  Part part = {0, (size + kPage - 1) / kPage * kPage};
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [offset, taken] : lent_) {
      if (part.offset + part.size <= offset) break;
      part.offset = offset + taken;
    }
    if (part.offset + part.size > size_) return nullptr;
    lent_[part.offset] = part.size;
  }
  const auto release = [self = shared_from_this(),
                        generation = ForkGeneration()](const Part* lent) {
    const std::unique_ptr<const Part> owned(lent);
    if (generation != ForkGeneration()) return;  // The lock may be held.
    const std::lock_guard lock(self->mutex_);
    self->lent_.erase(lent->offset);
  };
  return {new Part(part), release};
}

}  // namespace pipeline::internal
