#include "src/remote/shared_work.h"

#include <condition_variable>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <typeinfo>

#include "pipeline/error.h"
#include "src/io/io_threads.h"

namespace pipeline::internal {
namespace {

// Under the table's mutex.
struct SharedWork {
  std::condition_variable_any ended;
  bool done = false;
  std::exception_ptr error;
};

struct SharedWorkTable {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<SharedWork>> running;
};

}  // namespace

void DoOrAwait(const std::string& key, const std::stop_token& stop,
               const std::function<void()>& work) {
  auto& table = PerProcess<SharedWorkTable>();
  std::unique_lock lock(table.mutex);
  const auto [entry, first] =
      table.running.try_emplace(key, std::make_shared<SharedWork>());
  const std::shared_ptr<SharedWork> shared = entry->second;
  std::exception_ptr error;
  if (first) {
    lock.unlock();
    const uint64_t abandoned = AbandonedWaits();
    try {
      work();
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    // That this thread gave up is no reason for the others to fail.
    if (AbandonedWaits() == abandoned) shared->error = error;
    shared->done = true;
    shared->ended.notify_all();
    table.running.erase(entry);
  } else {
    WaitForStorage(shared->ended, lock, stop, [&] { return shared->done; });
    error = shared->error;
  }
  lock.unlock();
  if (error) ThrowCopyOf(error);
}

}  // namespace pipeline::internal
