// Reading a source's files, several at once, to note where their records begin.

#include <atomic>
#include <chrono>
#include <future>
#include <stop_token>
#include <utility>
#include <vector>

#include "pipeline/executor.h"
#include "src/base/fail.h"
#include "src/base/system/progress.h"
#include "src/io/io_threads.h"
#include "src/readers/index_store.h"
#include "src/readers/source.h"

namespace pipeline::internal {
namespace {

class IndexBuilder {
 public:
  explicit IndexBuilder(const SourceOp& source)
      : source_(&source),
        files_(source.files()->size()),
        errors_(files_.size()) {}

  std::vector<FileIndex> Build(const IndexOptions& options) && {
    const int threads = options.threads.value_or(DefaultThreads());
    CheckPositive("threads", threads);
    ProgressReport progress(SlowWork::kIndexing);
    const auto report = [&](int64_t done) {
      progress.Set({done, source_->total_bytes()});
      if (options.on_progress)
        options.on_progress(done, source_->total_bytes());
    };
    std::vector<std::future<void>> workers;
    try {
      while (workers.size() < std::min<size_t>(threads, files_.size())) {
        workers.push_back(StartingThread([this] {
          return std::async(std::launch::async, [this] { Work(); });
        }));
      }
      for (std::future<void>& worker : workers) {
        while (worker.wait_for(std::chrono::milliseconds(100)) !=
               std::future_status::ready) {
          report(done_);
        }
        worker.get();
      }
    } catch (...) {
      stop_.request_stop();
      throw;
    }
    for (const std::exception_ptr& error : errors_) {
      if (error) std::rethrow_exception(error);
    }
    report(source_->total_bytes());
    return std::move(files_);
  }

 private:
  static constexpr size_t kReadBytes = size_t{256} << 10;

  // After an error, the earlier files are still finished, so that the error
  // reported is always the first.
  void Work() {
    const StopScope scope(stop_.get_token());
    const auto pool = std::make_shared<BufferPool>(4 * kReadBytes);
    Scanner scanner(source_->format(), source_->options(), *pool, kReadBytes);
    while (!failed_ && !stop_.stop_requested()) {
      const int64_t file = next_++;
      if (file >= std::ssize(files_)) break;
      try {
        Scan(scanner, file);
      } catch (const std::exception&) {
        errors_[file] = source_->info().AnnotateCurrent(
            source_->AddressOf(file, scanner.bookmark()));
        failed_ = true;
      }
    }
  }

  // Damage gets an entry like a record, so that a reader meets it too.
  void Scan(Scanner& scanner, int64_t file) {
    int64_t reported = scanner.bytes_read();
    scanner.Close();
    do {
      try {
        if (!scanner.is_open()) {
          source_->OpenFile(scanner, file);
          scanner.Prefetch(0, FileSplit::kEnd);
        }
        const Bookmark at = scanner.Locate();
        const bool compressed = scanner.compressed();
        if (scanner.Next()) files_[file].Add(at, compressed);
      } catch (const Error& error) {
        if (error.code() != Code::kDataLoss) throw;
        files_[file].Add(scanner.bookmark(),
                         scanner.is_open() && scanner.compressed());
        if (!scanner.SkipDamage()) scanner.Close();
      }
      if (const int64_t read = scanner.bytes_read(); read != reported) {
        done_ += read - std::exchange(reported, read);
      }
    } while (scanner.is_open() && !stop_.stop_requested());
  }

  const SourceOp* source_;
  std::vector<FileIndex> files_;
  std::vector<std::exception_ptr> errors_;
  std::atomic<int64_t> next_ = 0;
  std::atomic<int64_t> done_ = 0;
  std::atomic<bool> failed_ = false;
  std::stop_source stop_;
};

}  // namespace

std::string EncodeIndex(const SourceOp& source, const IndexOptions& options,
                        uint64_t stamp) {
  return RecordIndex::Encode(IndexBuilder(source).Build(options), stamp);
}

}  // namespace pipeline::internal
