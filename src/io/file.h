// Files. Errors name the file and carry the code that fits errno.

#ifndef PIPELINE_IO_FILE_H_
#define PIPELINE_IO_FILE_H_

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "pipeline/filespec.h"
#include "src/base/url.h"

namespace pipeline::internal {

// "Cannot <action> '<path>': <errno's text>."
[[noreturn]] void FailErrno(std::string_view action, std::string_view path);

// Throws InvalidArgument if a NUL byte would make the system see another name.
void CheckPath(std::string_view path);

// In place of a path's operator/, which in libstdc++ 12 crashes if memory runs
// out after a trailing slash.
std::string JoinPath(std::string folder, std::string_view name);

// A name up to and with its last slash.
inline std::string_view FolderPart(std::string_view name) {
  return name.substr(0, name.rfind('/') + 1);
}

// Throws FailedPrecondition unless `mode` is that of a regular file.
void CheckRegular(std::string_view path, uint32_t mode);

// A local file's FileInfo::version: its time of modification. Not its inode,
// which on FUSE mounts changes by itself.
std::string VersionOf(const struct stat& file);
// Compares with that, and allocates nothing.
bool HasVersion(const struct stat& file, std::string_view version);

class Downloads;
class RemoteFile;

// In a FileInfo that is only a name.
inline constexpr int64_t kUnknownSize = -1;
// How far a URL is read ahead outside a source. A source goes by its budget.
inline constexpr size_t kReadAhead = size_t{32} << 20;

// A local file or a URL. Once InputFiles hold 128 descriptors, or a quarter of
// the process's limit, a file with a known version is reopened for each read.
// Not thread-safe.
class InputFile {
 public:
  explicit InputFile(std::string path);
  // For a URL this costs no request. A read fails if the file is no longer as
  // `info` says, which for a local one needs a version.
  // A URL is read through `shared`, which must outlive this. Without that, it
  // has downloads of its own, which hold up to `read_ahead` bytes.
  explicit InputFile(const FileInfo& info, Downloads* shared = nullptr,
                     size_t read_ahead = kReadAhead);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  // Fills `out`, or less of it at the end of the file. Throws DataLoss if there
  // is nothing to read because the file has shrunk since it was opened.
  size_t ReadAt(int64_t offset, std::span<char> out);

  // Whether that byte can be read without waiting for a disk. False if the
  // system cannot tell.
  bool IsCached(int64_t offset) const;

  // A hint that this range is about to be read in order.
  void Prefetch(int64_t begin, int64_t end);

  // Stops checking after each read that the file is unchanged, which saves a
  // system call. The caller must trust no later bytes or error until
  // PassesLateCheck() returns true.
  void DeferChecks();
  bool PassesLateCheck() const;

  // The size when the file was first seen.
  int64_t size() const { return size_; }
  // Whether a read has shown that nothing lies at `offset`.
  bool EndsAt(int64_t offset) const { return offset == end_; }

 private:
  void OpenLocal();
  void CloseLocal();
  size_t ReadLocal(int64_t offset, std::span<char> out);
  struct stat Examine() const;
  void CheckUnchanged() const;
  bool IsAsFirstSeen(const struct stat& file) const;

  std::string path_;
  int descriptor_ = -1;
  bool keeps_open_ = true;
  bool checks_deferred_ = false;
  std::shared_ptr<RemoteFile> remote_;
  std::string version_;  // A local file must keep it. Empty if unknown.
  int64_t size_ = 0;
  int64_t end_ = -1;
};

// A file that has a hidden name until Commit(), and is removed without it.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void Write(std::string_view bytes);
  void Commit();

 private:
  void CheckOwner() const;

  std::string path_;
  std::string hidden_path_;
  int descriptor_ = -1;
  uint32_t generation_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_IO_FILE_H_
