// A temporary copy of a file whose server sends only the whole of it, which can
// be read at any place while it grows. Thread-safe.

#ifndef PIPELINE_REMOTE_SPOOL_H_
#define PIPELINE_REMOTE_SPOOL_H_

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "pipeline/filespec.h"
#include "src/io/descriptor.h"
#include "src/io/io_threads.h"

namespace pipeline::internal {

class Spool : public std::enable_shared_from_this<Spool> {
 public:
  // Gets bytes and their offset, and returns whether it wants more.
  using Sink = std::function<bool(int64_t, std::string_view)>;
  // Gives the sink the file's bytes from `offset` on, and maybe earlier ones.
  using Source = std::function<void(int64_t offset, const Sink& sink)>;

  Spool(std::string name, Source source);

  // The process caches a few, by name and version. Null if this is not cached.
  static std::shared_ptr<Spool> Find(const FileInfo& file);
  // Caches `spool`, and returns it. Without `replace`, one already cached wins.
  static std::shared_ptr<Spool> Keep(const FileInfo& file,
                                     std::shared_ptr<Spool> spool,
                                     bool replace);

  // Waits for the whole file.
  int64_t Size(const std::stop_token& stop);
  // Less than `out` only at the end.
  size_t Read(int64_t offset, std::span<char> out, const std::stop_token& stop);

 private:
  // Returns how many bytes have been downloaded.
  int64_t WaitFor(int64_t end, const std::stop_token& stop);
  void Download(int64_t offset);
  void End(bool complete, std::exception_ptr error);

  const std::string name_;
  const Source source_;
  const Descriptor file_;
  std::mutex mutex_;
  std::condition_variable_any grown_;
  int64_t filled_ = 0;
  bool running_ = false;
  bool complete_ = false;
  std::exception_ptr error_;
  SteadyTime used_ = std::chrono::steady_clock::now();
};

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_SPOOL_H_
