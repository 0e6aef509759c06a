#include "src/readers/storage.h"

#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <mutex>
#include <utility>

#include "src/base/system/cores.h"
#include "src/base/url.h"
#include "src/io/io_threads.h"

namespace pipeline::internal {
namespace {

// A source leaves this fraction of what it holds free, so that the next source
// or pass can start.
constexpr size_t kLeftForOthers = 16;
// The minimum that a request is charged, which limits their number.
constexpr int64_t kMinFootprint = int64_t{16} << 10;

// Runs a limited number of tasks at once, however many sources there are.
class OnIoThreads : public Executor {
 public:
  int concurrency() const override { return RecentDefaultThreads(); }
  bool RunOne() override { return false; }

  void Submit(std::function<void()> task) override {
    constexpr int kMaxThreads = 64;
    std::unique_lock lock(backlog_->mutex);
    if (backlog_->threads == kMaxThreads)
      return backlog_->tasks.push_back(std::move(task));
    ++backlog_->threads;
    lock.unlock();
    try {
      RunOnIoThread([backlog = backlog_, task = std::move(task)]() mutable {
        backlog->RunFrom(std::move(task));
      });
    } catch (...) {
      lock.lock();
      --backlog_->threads;
      throw;
    }
  }

 private:
  struct IoBacklog {
    void RunFrom(std::function<void()> task) {
      while (true) {
        std::exchange(task, nullptr)();
        const std::lock_guard lock(mutex);
        if (tasks.empty()) {
          --threads;
          return;
        }
        task = std::move(tasks.front());
        tasks.pop_front();
      }
    }

    std::mutex mutex;
    std::deque<std::function<void()>> tasks;
    int threads = 0;
  };

  // Shared, because a thread outlasts its last task by a moment.
  std::shared_ptr<IoBacklog> backlog_ = std::make_shared<IoBacklog>();
};

// A request holds its memory until its last byte comes. So where memory is the
// limit, many small ones are faster than a few large ones.
size_t MaxRequestBytes(int64_t total_bytes, int64_t capacity) {
  constexpr int64_t kSmall = int64_t{1} << 20;
  constexpr int64_t kLarge = int64_t{4} << 20;
  constexpr int64_t kEnoughRequests = 96;
  if (total_bytes <= capacity) return kLarge;
  return std::clamp(capacity / kEnoughRequests, kSmall, kLarge);
}

rusage UsageOfThread() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage;
}

}  // namespace

Storage::Storage(Context& context, const Budget& budget, Totals files,
                 size_t streams, size_t head_bytes)
    : context_(&context),
      budget_(budget),
      capacity_(static_cast<int64_t>(budget.limit() / 2 / (kLeftForOthers + 1) *
                                     kLeftForOthers)),
      io_executor_(context.Shared<OnIoThreads>()) {
  if (!files.has_urls) return;
  const size_t window = capacity_ / streams;
  downloads_.emplace(
      window, MaxRequestBytes(files.bytes, capacity_),
      std::clamp(window / 16, kHeadBytes, head_bytes),
      Downloads::LoaderResources{
          context.pool().shared_from_this(),
          [this](size_t bytes, bool needed) { return Charge(bytes, needed); },
          [&context](const std::string& text) {
            context.warnings().Add(text, text);
          },
          context.Shared<RequestQueue>()});
}

Storage::Storage(SourceRun& run, size_t streams, size_t head_bytes)
    : Storage(*run.context, run.budget,
              {run.source->has_urls(), run.source->total_bytes()}, streams,
              head_bytes) {
  run.downloads = downloads();
}

int64_t Storage::Footprint(int64_t bytes) const {
  return std::max(std::min(bytes, downloads_->window()), kMinFootprint);
}

Owner Storage::Charge(size_t bytes, bool needed) {
  if (!needed && !budget_.HasRoom(Budget::Use::kDownloads,
                                  bytes + charged_ / kLeftForOthers)) {
    return nullptr;
  }
  const auto release = [this, bytes](const Budget::Charge* charge) {
    charged_ -= bytes;
    delete charge;
  };
  const auto* charge =
      new Budget::Charge(budget_, Budget::Use::kDownloads, bytes);
  charged_ += bytes;
  return Owner(charge, release);
}

bool Storage::HasRoomToDownload() const {
  return budget_.HasRoom(
      Budget::Use::kDownloads,
      charged_ / kLeftForOthers + 2 * downloads_->chunk_bytes());
}

std::unique_ptr<RemoteFile> Storage::StartDownloads(const FileInfo& file) {
  if (!remote() || !IsRemote(file.name)) return nullptr;
  try {
    return std::make_unique<RemoteFile>(file, &*downloads_);
  } catch (const Error&) {
    return nullptr;
  }
}

Block Storage::Run(const std::function<Block()>& read) {
  constexpr uint32_t kWatchEvery = 8;
  if (!remote()) {
    const uint32_t task = tasks_.fetch_add(1, std::memory_order_relaxed);
    return task % kWatchEvery == 0 ? RunAndWatchDisk(read) : read();
  }
  const StopScope stop(context_->stop_token());
  return read();
}

Block Storage::RunAndWatchDisk(const std::function<Block()>& read) {
  constexpr int kWarmTasksToForget = 16;
  constexpr std::chrono::milliseconds kLong(2);
  const rusage before = UsageOfThread();
  const SteadyTime start = std::chrono::steady_clock::now();
  Block block = read();
  const bool took_long = std::chrono::steady_clock::now() - start > kLong;
  const rusage after = UsageOfThread();
  // A network disk counts no blocks. There, the sign is a long task that slept
  // and was not preempted.
  // NOLINTBEGIN(cppcoreguidelines-pro-type-union-access): glibc's layout.
  const bool cold = after.ru_inblock > before.ru_inblock ||
                    (took_long && after.ru_nvcsw > before.ru_nvcsw &&
                     after.ru_nivcsw == before.ru_nivcsw);
  // NOLINTEND(cppcoreguidelines-pro-type-union-access)
  std::atomic<int>& cold_reads = context_->cold_reads();
  if (cold) {
    cold_reads = kWarmTasksToForget;
  } else if (cold_reads > 0) {
    --cold_reads;
  }
  return block;
}

}  // namespace pipeline::internal
