#include "kernels/parallel.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>

namespace pipeline::internal {
namespace {

// A helper may start long after the caller has returned, and then finds no
// part.
struct SharedParts {
  SharedParts(const PartFunction& function, size_t row_count, size_t part_count)
      : work(&function), rows(row_count), parts(part_count) {}

  void Help() {
    std::unique_lock lock(mutex);
    while (started < parts) {
      const size_t part = started++;
      lock.unlock();
      std::exception_ptr thrown;
      try {
        (*work)(rows * part / parts, rows * (part + 1) / parts);
      } catch (...) {
        thrown = std::current_exception();
      }
      lock.lock();
      if (thrown) error = std::move(thrown);
      if (++finished == parts) all_finished.notify_one();
    }
  }

  const PartFunction* work;
  const size_t rows;
  const size_t parts;
  std::mutex mutex;
  std::condition_variable all_finished;
  size_t started = 0;
  size_t finished = 0;
  std::exception_ptr error;
};

}  // namespace

void RunPartsInParallel(Executor& executor, size_t rows, size_t bytes,
                        const PartFunction& work) {
  constexpr size_t kPartBytes = size_t{1} << 20;
  const size_t parts = std::min(rows, bytes / kPartBytes);
  const size_t threads = std::min<size_t>(parts, executor.concurrency());
  if (threads < 2) return work(0, rows);
  const auto shared = std::make_shared<SharedParts>(work, rows, parts);
  for (size_t i = 1; i < threads; ++i) {
    try {
      executor.Submit([shared] { shared->Help(); });
    } catch (const std::exception&) {
      break;  // Earlier helpers are at work, and must be waited for.
    }
  }
  shared->Help();
  std::unique_lock lock(shared->mutex);
  shared->all_finished.wait(lock, [&] { return shared->finished == parts; });
  if (shared->error) std::rethrow_exception(shared->error);
}

}  // namespace pipeline::internal
