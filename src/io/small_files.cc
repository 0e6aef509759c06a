#include "src/io/small_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "src/io/file.h"

namespace pipeline::internal {

bool SmallFiles::Read(const FileInfo& file, std::string_view next, char* out) {
  const Descriptor opened(Open(file.name, next));
  // Checking after the read vouches for the bytes. See InputFile.
  struct stat now {};
  if (opened.get() >= 0 && opened.ReadAll(0, {out, out + file.size}) &&
      fstat(opened.get(), &now) == 0 && S_ISREG(now.st_mode) &&
      now.st_size == file.size && HasVersion(now, file.version)) {
    return true;
  }
  folder_.reset();  // The caller may be short of descriptors.
  return false;
}

int SmallFiles::Open(const std::string& name, std::string_view next) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  constexpr int kFlags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;
  const std::string_view folder = FolderPart(name);
  if (!folder_ || folder != folder_name_) {
    if (next.empty() || FolderPart(next) != folder)
      return open(Absolute(name), kFlags);
    folder_.reset();
    folder_.emplace(open(Absolute(folder), O_PATH | O_CLOEXEC));
    folder_name_ = folder;
  }
  return openat(folder_->get(), name.c_str() + folder.size(), kFlags);
}

const char* SmallFiles::Absolute(std::string_view name) {
  path_ = name.starts_with('/') ? "" : base_;
  return path_.append(name).c_str();
}

}  // namespace pipeline::internal
