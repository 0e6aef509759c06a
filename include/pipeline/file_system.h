// Where URLs are read from. http://, https:// and s3:// work with no set-up.
// See docs/remote.md. All free functions are thread-safe.

#ifndef PIPELINE_FILE_SYSTEM_H_
#define PIPELINE_FILE_SYSTEM_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "pipeline/filespec.h"

namespace pipeline {
namespace internal {
class InputFile;
}  // namespace internal

// A store of files that can be read. Its methods are called from many threads
// at once, which are there to wait, so they may block. They get whole URLs.
// After `stop`, nobody waits for the result.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  // Nothing if there is no such file. Only files with a version are cached.
  virtual std::optional<FileInfo> Stat(const std::string& url,
                                       const std::stop_token& stop) = 0;
  // The files whose URLs begin with `prefix`, in any order. Unless `recursive`,
  // those with a slash after it may be left out. Only globs need it, and by
  // default it throws Unimplemented.
  virtual std::vector<FileInfo> List(const std::string& prefix, bool recursive,
                                     const std::stop_token& stop);
  // Fills `out`, which lies within the file, or a first part of it, and returns
  // how much. It should throw if the file is no longer as `file` says.
  virtual size_t Read(const FileInfo& file, int64_t offset, std::span<char> out,
                      const std::stop_token& stop) = 0;
};

// Has it serve the URLs that begin with `prefix`, such as "gs://" or
// "https://example.org/private/", which must end in a slash. The longest prefix
// wins. Null removes one.
void RegisterFileSystem(const std::string& prefix,
                        std::shared_ptr<FileSystem> file_system);

struct HttpOptions {
  // Such as Authorization. They do not follow a redirect to another host.
  std::map<std::string, std::string> headers{};
  // Trusted certificates. By default SSL_CERT_FILE, or the system's.
  std::string ca_file{};
  // How long failures are retried for, since the last byte arrived.
  double retry_seconds = 120;
  // After so long a silence, a request has failed.
  double stall_seconds = 20;
};

// What is left empty comes from the AWS variables and profile files.
struct S3Options {
  std::string endpoint{};
  std::string region{};
  std::string profile{};
  std::string access_key_id{};
  std::string secret_access_key{};
  std::string session_token{};
  bool anonymous = false;  // As it is when no keys are found.
  // "path", "virtual", or "auto": the bucket is in the host name only at AWS.
  std::string addressing_style{};
  HttpOptions http{};
};

// These throw FailedPrecondition in a build without the feature `remote`.
std::shared_ptr<FileSystem> HttpFileSystem(const HttpOptions& options = {});
std::shared_ptr<FileSystem> S3FileSystem(const S3Options& options = {});

// Keeps what is read from URLs in `folder`, which processes may share. An empty
// name turns that off. Until this is called, the variables INFEED_DISK_CACHE
// and INFEED_DISK_CACHE_BYTES decide.
void SetDiskCache(const std::string& folder, int64_t max_bytes = 10LL << 30);

// A path or URL that is read at any place, as by a library for a format of its
// own. It has the cache and the retries that sources have. Not thread-safe.
class RandomAccessFile {
 public:
  // `file` is from ExpandFiles().
  explicit RandomAccessFile(const FileInfo& file,
                            int64_t read_ahead_bytes = 32 << 20);

  // Starts to download a range that is about to be read in order.
  void Prefetch(int64_t begin, int64_t end);
  // Fills `out`, or less of it at the end of the file.
  size_t Read(int64_t offset, std::span<char> out);

 private:
  std::shared_ptr<internal::InputFile> file_;
};

// Has a thread that waits for a FileSystem call `check` ten times a second. It
// may throw to end the wait, as Python's does after Ctrl-C.
void SetInterruptCheck(void (*check)());

}  // namespace pipeline

#endif  // PIPELINE_FILE_SYSTEM_H_
