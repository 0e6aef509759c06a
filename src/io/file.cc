#include "src/io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <filesystem>
#include <random>
#include <system_error>
#include <utility>

#include "pipeline/files.h"
#include "src/base/fail.h"
#include "src/base/system/process.h"
#include "src/io/descriptor.h"
#include "src/io/file_systems.h"
#include "src/io/remote_file.h"

namespace pipeline {
namespace internal {
namespace {

constinit std::atomic<int64_t> open_input_files = 0;

bool TooManyAreOpen() {
  constexpr int64_t kNeverTooMany = 32;
  constexpr int64_t kAlwaysTooMany = 128;
  const int64_t open = open_input_files.load(std::memory_order_relaxed);
  return open > kAlwaysTooMany ||
         (open > kNeverTooMany && open > DescriptorLimit() / 4);
}

uint64_t ModifiedNanos(const struct stat& file) {
  return static_cast<uint64_t>(file.st_mtim.tv_sec) * 1'000'000'000 +
         file.st_mtim.tv_nsec;
}

Code CodeOfErrno(int number) {
  switch (number) {
    case ENOENT:
    case ENOTDIR:
      return Code::kNotFound;
    case EACCES:
    case EPERM:
    case EROFS:
      return Code::kPermissionDenied;
    case EEXIST:
      return Code::kAlreadyExists;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
      return Code::kResourceExhausted;
    case EISDIR:
    case ELOOP:
      return Code::kFailedPrecondition;
    case ENAMETOOLONG:
    case EINVAL:
      return Code::kInvalidArgument;
    default:
      return Code::kUnavailable;
  }
}

}  // namespace

void FailErrno(std::string_view action, std::string_view path) {
  const int number = errno;
  Fail(CodeOfErrno(number), "Cannot {} {}: {}.", action, Quote(path),
       std::generic_category().message(number));
}

void CheckPath(std::string_view path) {
  if (path.find('\0') != std::string_view::npos) {
    FailArgument("The file name {} holds a NUL byte.", Quote(path));
  }
}

std::string JoinPath(std::string folder, std::string_view name) {
  if (!folder.empty() && !folder.ends_with('/')) folder += '/';
  folder += name;
  return folder;
}

void CheckRegular(std::string_view path, uint32_t mode) {
  if (S_ISDIR(mode)) {
    Fail(Code::kFailedPrecondition,
         "{} is a folder. For the files in it, add /* to the name.",
         Quote(path));
  }
  if (!S_ISREG(mode)) {
    Fail(Code::kFailedPrecondition,
         "{} is a pipe, socket or device, not a regular file.", Quote(path));
  }
}

std::string VersionOf(const struct stat& file) {
  return std::to_string(ModifiedNanos(file));
}

bool HasVersion(const struct stat& file, std::string_view version) {
  std::array<char, 20> digits{};
  const char* end =
      std::to_chars(digits.begin(), digits.end(), ModifiedNanos(file)).ptr;
  return std::string_view(digits.data(), end) == version;
}

InputFile::InputFile(std::string path)
    : InputFile(FileInfo{std::move(path), kUnknownSize}) {}

InputFile::InputFile(const FileInfo& info, Downloads* shared, size_t read_ahead)
    : path_(info.name) {
  CheckPath(path_);
  if (!IsRemote(path_)) {
    size_ = info.size;
    version_ = info.version;
    OpenLocal();
    return;
  }
  const std::optional<FileInfo> known =
      info.size == kUnknownSize ? StatUrls({path_})[0] : info;
  if (!known) FailMissingFile(path_);
  remote_ = std::make_shared<RemoteFile>(*known, shared, read_ahead);
  size_ = end_ = known->size;
}

void InputFile::Prefetch(int64_t begin, int64_t end) {
  if (remote_) remote_->Prefetch(begin, end);
}

bool InputFile::IsCached(int64_t offset) const {
  char byte = 0;
  const iovec room = {&byte, 1};
  return descriptor_ >= 0 &&
         preadv2(descriptor_, &room, 1, offset, RWF_NOWAIT) == 1;
}

struct stat InputFile::Examine() const {
  struct stat file {};
  if (fstat(descriptor_, &file) != 0) FailErrno("examine", path_);
  CheckRegular(path_, file.st_mode);
  return file;
}

// write() sets the file's time before it changes any byte. So this check
// vouches for every read before it, and for none after it.
void InputFile::CheckUnchanged() const {
  const struct stat file = Examine();
  if (IsAsFirstSeen(file)) return;
  if (file.st_size != size_) {
    Fail(Code::kFailedPrecondition,
         "{} has {} bytes, but had {} when it was first seen.", Quote(path_),
         file.st_size, size_);
  }
  Fail(Code::kFailedPrecondition,
       "{} has been modified since it was first seen. If it holds the same "
       "records, a new Dataset can go on from a saved state.",
       Quote(path_));
}

bool InputFile::IsAsFirstSeen(const struct stat& file) const {
  // Files in /proc claim to be empty, and have no steady time.
  return file.st_size == size_ && (size_ == 0 || HasVersion(file, version_));
}

void InputFile::DeferChecks() {
  checks_deferred_ = !version_.empty() && keeps_open_;
}

bool InputFile::PassesLateCheck() const {
  struct stat file {};
  return !checks_deferred_ ||
         (fstat(descriptor_, &file) == 0 && IsAsFirstSeen(file));
}

void InputFile::OpenLocal() {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) FailErrno("open", path_);
  open_input_files.fetch_add(1, std::memory_order_relaxed);
  keeps_open_ = version_.empty() || size_ == 0 || !TooManyAreOpen();
  if (!version_.empty()) return;  // Each read checks what was opened.
  try {
    size_ = Examine().st_size;
  } catch (...) {
    CloseLocal();
    throw;
  }
}

void InputFile::CloseLocal() {
  if (descriptor_ < 0) return;
  close(std::exchange(descriptor_, -1));
  open_input_files.fetch_sub(1, std::memory_order_relaxed);
}

InputFile::~InputFile() { CloseLocal(); }

size_t InputFile::ReadAt(int64_t offset, std::span<char> out) {
  if (remote_) return remote_->ReadAt(offset, out);
  if (descriptor_ < 0) OpenLocal();
  const size_t count = ReadLocal(offset, out);
  if (!keeps_open_) CloseLocal();
  return count;
}

size_t InputFile::ReadLocal(int64_t offset, std::span<char> out) {
  size_t done = 0;
  while (done < out.size() && offset != end_) {
    const ssize_t count =
        pread(descriptor_, out.data() + done, out.size() - done, offset);
    if (count < 0 && errno == EINTR) continue;
    const int failure = errno;
    // First, since a change may be why the read failed.
    if (!version_.empty() && !checks_deferred_) CheckUnchanged();
    errno = failure;
    // It fails even after some bytes, since a short result would be taken for
    // the whole file.
    if (count < 0) FailErrno("read", path_);
    if (count == 0 && done > 0) break;  // The next call meets the cause again.
    if (count == 0 && offset < size_) {
      Fail(Code::kDataLoss, "{} shrank from {} bytes while it was being read.",
           Quote(path_), size_);
    }
    done += count;
    offset += count;
    // A short read that ends at the known size saves asking again.
    if (count == 0 || (offset == size_ && done < out.size())) end_ = offset;
  }
  return done;
}

AtomicFile::AtomicFile(std::string path)
    : path_(std::move(path)), generation_(ForkGeneration()) {
  CheckPath(path_);
  if (IsRemote(path_)) {
    Fail(Code::kUnimplemented,
         "Cannot write {}: URLs can only be read. Write a local file, and "
         "upload it.",
         Quote(path_));
  }
  struct stat info {};
  const bool exists = stat(path_.c_str(), &info) == 0;
  if (exists && !S_ISREG(info.st_mode)) {
    Fail(Code::kFailedPrecondition,
         "Cannot write {}: it exists, and is not a regular file.",
         Quote(path_));
  }
  if (!std::filesystem::path(path_).has_filename()) {
    FailArgument("Cannot write {}: it has no file name.", Quote(path_));
  }
  // As open() would: through links, and unaffected by a later chdir().
  std::error_code ignored;  // open() reports it.
  std::filesystem::path target = std::filesystem::absolute(path_, ignored);
  if (exists) target = std::filesystem::canonical(target, ignored);
  if (target.empty()) target = path_;
  path_ = target;
  std::filesystem::create_directories(target.parent_path(), ignored);
  // The leading dot keeps it out of globs.
  hidden_path_ = JoinPath(target.parent_path(),
                          fmt::format(".{}.{:08x}.partial",
                                      target.filename().string().substr(0, 100),
                                      std::random_device()()));
  descriptor_ =
      open(hidden_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) FailErrno("create", path_);
  if (exists) fchmod(descriptor_, info.st_mode & 0777);
}

void AtomicFile::CheckOwner() const {
  if (generation_ == ForkGeneration()) return;
  Fail(Code::kFailedPrecondition,
       "{} was opened before a fork(), and only the parent may write it.",
       Quote(path_));
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  // A forked child must not remove what its parent is writing.
  if (!hidden_path_.empty() && generation_ == ForkGeneration()) {
    unlink(hidden_path_.c_str());
  }
}

void AtomicFile::Write(std::string_view bytes) {
  CheckOwner();
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) FailErrno("write", path_);
    bytes.remove_prefix(count);
  }
}

void AtomicFile::Commit() {
  CheckOwner();
  if (fsync(descriptor_) != 0 || close(std::exchange(descriptor_, -1)) != 0 ||
      rename(hidden_path_.c_str(), path_.c_str()) != 0) {
    FailErrno("finish", path_);
  }
  hidden_path_.clear();
}

}  // namespace internal

RandomAccessFile::RandomAccessFile(const FileInfo& file,
                                   int64_t read_ahead_bytes) {
  internal::CheckNotNegative("read_ahead_bytes", read_ahead_bytes);
  internal::CheckNotNegative("The file's size", file.size);
  file_ = std::make_shared<internal::InputFile>(
      file, nullptr, std::min<int64_t>(read_ahead_bytes, INT64_MAX / 2));
}

void RandomAccessFile::Prefetch(int64_t begin, int64_t end) {
  internal::CheckNotNegative("begin", begin);
  file_->Prefetch(begin, end);
}

size_t RandomAccessFile::Read(int64_t offset, std::span<char> out) {
  internal::CheckNotNegative("offset", offset);
  size_t done = 0;
  while (done < out.size() && offset < file_->size()) {
    const size_t count = file_->ReadAt(offset, out.subspan(done));
    done += count;
    offset += static_cast<int64_t>(count);
  }
  return done;
}

std::string ReadFile(const std::string& filename) {
  internal::InputFile file(filename);
  file.Prefetch(0, file.size());
  std::string contents(file.size() + 1, '\0');
  int64_t size = 0;
  while (!file.EndsAt(size)) {
    if (size == std::ssize(contents)) contents.resize(2 * size);
    size += static_cast<int64_t>(
        file.ReadAt(size, std::span(contents).subspan(size)));
  }
  contents.resize(size);
  return contents;
}

void WriteFile(const std::string& filename, std::string_view contents) {
  internal::AtomicFile file(filename);
  file.Write(contents);
  file.Commit();
}

}  // namespace pipeline
