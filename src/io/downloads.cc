#include "src/io/downloads.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdio>
#include <deque>
#include <map>
#include <mutex>
#include <new>
#include <utility>

#include "src/io/disk_cache.h"
#include "src/io/file_systems.h"
#include "src/io/io_threads.h"

namespace pipeline::internal {
namespace {

constexpr size_t kSmallestChunk = size_t{64} << 10;
// Requests share the link, so the first batch comes sooner if few start. Each
// that ends allows one more, or several if it was quick, which shows that the
// link has room.
constexpr int kFirstRequests = 16;
constexpr int kMostRequests = 128;
constexpr std::chrono::milliseconds kQuickRequest(250);

// So that looking for a chunk, as a destructor does, copies no name.
struct ByPlace {
  using is_transparent = void;
  using Place = std::pair<std::string_view, int64_t>;
  bool operator()(const Place& a, const Place& b) const { return a < b; }
};

}  // namespace

struct Downloads::Transfer {
  std::shared_ptr<const RemoteObject> object;
  int64_t begin = 0;
  int64_t end = 0;
  std::atomic<bool> started = false;
  std::stop_source stop;
  Buffer buffer;
  Completion completion;
};

struct Downloads::Shared : std::enable_shared_from_this<Shared> {
  struct Entry {
    int64_t end = 0;
    std::weak_ptr<Chunk> chunk;
  };

  // With the lock: the oldest that is still wanted, if another may run.
  std::shared_ptr<Transfer> TakeNext() {
    while (running < allowed && !waiting.empty()) {
      std::shared_ptr<Transfer> transfer = waiting.front().lock();
      waiting.pop_front();
      if (!transfer || transfer->started.exchange(true)) continue;
      ++running;
      return transfer;
    }
    return nullptr;
  }

  // With the lock, which the chunk's destructor takes.
  std::shared_ptr<Chunk> Enqueue(std::shared_ptr<const RemoteObject> object,
                                 int64_t begin, int64_t end, Owner charge) {
    const auto transfer = std::make_shared<Transfer>();
    transfer->object = std::move(object);
    transfer->begin = begin;
    transfer->end = end;
    waiting.push_back(transfer);
    return std::make_shared<Chunk>(shared_from_this(), transfer,
                                   std::move(charge));
  }

  void UnlockAndStart(std::unique_lock<std::mutex>& lock) {
    while (const std::shared_ptr<Transfer> next = TakeNext()) {
      lock.unlock();
      Start(next);
      lock.lock();
    }
    lock.unlock();
  }

  void Start(const std::shared_ptr<Transfer>& first) {
    try {
      RunOnIoThread([self = shared_from_this(), transfer = first]() mutable {
        self->RunFrom(std::move(transfer));
      });
    } catch (const std::bad_alloc&) {
      first->completion.Finish(std::current_exception());
      const std::lock_guard lock(mutex);
      --running;
    }
  }

  void RunFrom(std::shared_ptr<Transfer> transfer) {
    while (transfer) {
      const SteadyTime start = std::chrono::steady_clock::now();
      Run(*transfer);
      const bool quick =
          std::chrono::steady_clock::now() - start < kQuickRequest;
      transfer.reset();
      std::unique_lock lock(mutex);
      --running;
      allowed = std::min(allowed + (quick ? 8 : 1), kMostRequests);
      transfer = TakeNext();
      UnlockAndStart(lock);
    }
  }

  void Run(Transfer& transfer) {
    std::exception_ptr error;
    try {
      const size_t size = transfer.end - transfer.begin;
      transfer.buffer =
          lender.pool ? lender.pool->Allocate(size) : AllocateBuffer(size);
      const RemoteObject& object = *transfer.object;
      const std::span<char> out(transfer.buffer.data, size);
      const std::stop_token stop = transfer.stop.get_token();
      if (cache) {
        cache->Read(object, transfer.begin, out, stop,
                    [this](const std::string& text) { Warn(text); });
      } else {
        ReadFully(*object.file_system, object.info, transfer.begin, out, stop);
      }
    } catch (...) {
      error = std::current_exception();
    }
    transfer.completion.Finish(error);
  }

  void Warn(const std::string& text) {
    const std::lock_guard lock(mutex);
    if (lender.warn) return lender.warn(text);
    std::fputs(("infeed: " + text + "\n").c_str(), stderr);
  }

  Lender lender;
  std::shared_ptr<DiskCache> cache = DiskCache::Current();
  std::mutex mutex;
  // By name and first byte. They do not overlap.
  std::map<std::pair<std::string, int64_t>, Entry, ByPlace> chunks;
  std::deque<std::weak_ptr<Transfer>> waiting;
  int running = 0;
  int allowed = kFirstRequests;
};

Downloads::Downloads(size_t window, size_t largest_request, size_t head_bytes,
                     Lender lender)
    : window_(static_cast<int64_t>(window)),
      chunk_bytes_(static_cast<int64_t>(std::bit_floor(
          std::clamp(window / 4, kSmallestChunk, largest_request)))),
      head_bytes_(static_cast<int64_t>(head_bytes)),
      shared_(std::make_shared<Shared>()) {
  window_ = std::max(window_ / chunk_bytes_, int64_t{1}) * chunk_bytes_;
  shared_->lender = std::move(lender);
}

Downloads::~Downloads() {
  const std::lock_guard lock(shared_->mutex);
  shared_->lender.warn = nullptr;
}

Downloads*& Downloads::Current() {
  thread_local Downloads* current = nullptr;
  return current;
}

std::shared_ptr<Downloads::Chunk> Downloads::Fetch(
    const std::shared_ptr<const RemoteObject>& object, int64_t begin,
    int64_t end, bool needed) {
  const std::string& name = object->info.name;
  end = std::min(
      {end, object->info.size, (begin / chunk_bytes_ + 1) * chunk_bytes_});
  std::shared_ptr<Chunk> chunk;  // Its destructor takes the lock.
  std::unique_lock lock(shared_->mutex);
  const auto after = shared_->chunks.upper_bound(ByPlace::Place(name, begin));
  if (after != shared_->chunks.begin()) {
    const auto& [key, entry] = *std::prev(after);
    if (key.first == name && entry.end > begin) {
      chunk = entry.chunk.lock();
      if (chunk) return chunk;
    }
  }
  if (after != shared_->chunks.end() && after->first.first == name) {
    end = std::min(end, after->first.second);
  }
  Owner charge;
  if (shared_->lender.charge) {
    charge = shared_->lender.charge(end - begin, needed);
    if (!charge) return nullptr;
  }
  chunk = shared_->Enqueue(object, begin, end, std::move(charge));
  shared_->chunks[{name, begin}] = {end, chunk};
  shared_->UnlockAndStart(lock);
  return chunk;
}

void Downloads::KeepHead(const std::shared_ptr<const RemoteObject>& object) {
  constexpr int64_t kFewestHeads = 32;
  const FileInfo& file = object->info;
  // Their destructors take the lock.
  std::shared_ptr<Chunk> oldest;
  std::shared_ptr<Chunk> head;
  std::unique_lock lock(shared_->mutex);
  if (file.size == 0 || heads_.contains(file.name)) return;
  if (std::ssize(heads_) >= std::max(window_ / 8 / head_bytes_, kFewestHeads)) {
    oldest = std::move(heads_.extract(head_order_.front()).mapped());
    head_order_.pop_front();
  }
  head = shared_->Enqueue(object, 0, std::min(head_bytes_, file.size), nullptr);
  heads_[file.name] = head;
  head_order_.push_back(file.name);
  shared_->UnlockAndStart(lock);
}

std::shared_ptr<Downloads::Chunk> Downloads::HeadOf(const std::string& name,
                                                    int64_t offset) {
  if (offset >= head_bytes_) return nullptr;
  const std::lock_guard lock(shared_->mutex);
  const auto found = heads_.find(name);
  return found != heads_.end() ? found->second : nullptr;
}

Downloads::Chunk::Chunk(std::shared_ptr<Shared> shared,
                        std::shared_ptr<Transfer> transfer, Owner charge)
    : shared_(std::move(shared)),
      transfer_(std::move(transfer)),
      charge_(std::move(charge)) {}

Downloads::Chunk::~Chunk() {
  transfer_->started = true;
  transfer_->stop.request_stop();
  const std::lock_guard lock(shared_->mutex);
  const auto entry = shared_->chunks.find(
      ByPlace::Place(transfer_->object->info.name, begin()));
  // Another may have taken its place already.
  if (entry != shared_->chunks.end() && entry->second.chunk.expired()) {
    shared_->chunks.erase(entry);
  }
}

int64_t Downloads::Chunk::begin() const { return transfer_->begin; }

int64_t Downloads::Chunk::end() const { return transfer_->end; }

std::string_view Downloads::Chunk::Wait(int64_t offset) {
  // What somebody waits for does not queue behind read-ahead.
  if (!transfer_->started.exchange(true)) {
    {
      const std::lock_guard lock(shared_->mutex);
      ++shared_->running;
    }
    shared_->Start(transfer_);
  }
  transfer_->completion.Wait();
  return {transfer_->buffer.data + (offset - begin()),
          static_cast<size_t>(end() - offset)};
}

}  // namespace pipeline::internal
