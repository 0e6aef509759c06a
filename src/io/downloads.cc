#include "src/io/downloads.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <map>
#include <mutex>
#include <utility>

#include "src/base/text.h"
#include "src/io/disk_cache.h"
#include "src/io/file_systems.h"
#include "src/io/io_threads.h"

namespace pipeline::internal {
namespace {

// A window is about four chunks, or fewer if they would be small.
size_t ChunkBytesFor(size_t window, size_t largest_request) {
  constexpr size_t kMinChunk = size_t{4} << 10;
  constexpr size_t kSmallChunk = size_t{64} << 10;
  const size_t min_bytes = std::clamp(window, kMinChunk, kSmallChunk);
  return std::bit_floor(std::clamp(window / 4, min_bytes, largest_request));
}

// Compares without copying a name, since a destructor looks chunks up.
struct ByPlace {
  using is_transparent = void;
  using Place = std::pair<std::string_view, int64_t>;
  bool operator()(const Place& a, const Place& b) const { return a < b; }
};

}  // namespace

struct Downloads::Transfer : RequestQueue::Request {
  void Run() override;
  void FailToStart(std::exception_ptr error) override {
    completion.Finish(std::move(error));
  }

  std::shared_ptr<Shared> shared;
  std::shared_ptr<const RemoteObject> object;
  int64_t begin = 0;
  int64_t end = 0;
  std::stop_source stop;
  Buffer buffer;
  Completion completion;
};

struct Downloads::Shared : std::enable_shared_from_this<Shared> {
  struct Entry {
    int64_t end = 0;
    std::weak_ptr<Chunk> chunk;
  };

  // The caller holds `mutex`, and must release it before it drops the chunk.
  std::shared_ptr<Chunk> Enqueue(std::shared_ptr<const RemoteObject> object,
                                 int64_t begin, int64_t end, Owner charge) {
    const auto transfer = std::make_shared<Transfer>();
    transfer->shared = shared_from_this();
    transfer->object = std::move(object);
    transfer->begin = begin;
    transfer->end = end;
    resources.queue->Add(transfer);
    return std::make_shared<Chunk>(transfer, std::move(charge));
  }

  void UnlockAndStart(std::unique_lock<std::mutex>& lock) const {
    lock.unlock();
    resources.queue->StartWaiting();
  }

  void Warn(const std::string& text) {
    const std::lock_guard lock(mutex);
    if (resources.warn) return resources.warn(text);
    std::fputs(
        ("infeed: " + Escaped(text, KeepControls::kLineFeeds) + "\n").c_str(),
        stderr);
  }

  LoaderResources resources;
  std::shared_ptr<DiskCache> cache = DiskCache::Current();
  std::mutex mutex;
  // By name and first byte. They do not overlap.
  std::map<std::pair<std::string, int64_t>, Entry, ByPlace> chunks;
};

void Downloads::Transfer::Run() {
  std::exception_ptr error;
  try {
    const size_t size = end - begin;
    const std::shared_ptr<BufferPool>& pool = shared->resources.pool;
    buffer = AllocateBuffer(size, pool.get());
    const std::span<char> out(buffer.data, size);
    if (shared->cache) {
      shared->cache->Read(
          *object, begin, out, stop.get_token(),
          [this](const std::string& text) { shared->Warn(text); });
    } else {
      ReadFully(*object->file_system, object->info, begin, out,
                stop.get_token());
    }
  } catch (...) {
    error = std::current_exception();
  }
  completion.Finish(error);
}

Downloads::Downloads(size_t window, size_t largest_request, size_t head_bytes,
                     LoaderResources resources)
    : window_(static_cast<int64_t>(window)),
      chunk_bytes_(
          static_cast<int64_t>(ChunkBytesFor(window, largest_request))),
      head_bytes_(static_cast<int64_t>(head_bytes)),
      shared_(std::make_shared<Shared>()) {
  window_ = std::max(window_ / chunk_bytes_, int64_t{1}) * chunk_bytes_;
  shared_->resources = std::move(resources);
}

Downloads::~Downloads() {
  const std::lock_guard lock(shared_->mutex);
  shared_->resources.warn = nullptr;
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
  if (shared_->resources.charge) {
    charge = shared_->resources.charge(end - begin, needed);
    if (!charge) return nullptr;
  }
  chunk = shared_->Enqueue(object, begin, end, std::move(charge));
  shared_->chunks[{name, begin}] = {end, chunk};
  shared_->UnlockAndStart(lock);
  return chunk;
}

void Downloads::KeepHead(const std::shared_ptr<const RemoteObject>& object) {
  constexpr int64_t kMinHeads = 32;
  const FileInfo& file = object->info;
  // Their destructors take the lock.
  std::shared_ptr<Chunk> oldest;
  std::shared_ptr<Chunk> head;
  std::unique_lock lock(shared_->mutex);
  if (file.size == 0 || heads_.contains(file.name)) return;
  if (std::ssize(heads_) >= std::max(window_ / 8 / head_bytes_, kMinHeads)) {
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

Downloads::Chunk::Chunk(std::shared_ptr<Transfer> transfer, Owner charge)
    : shared_(transfer->shared.get()),
      transfer_(std::move(transfer)),
      charge_(std::move(charge)) {}

Downloads::Chunk::~Chunk() {
  transfer_->Withdraw();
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
  shared_->resources.queue->StartNow(transfer_);
  transfer_->completion.Wait();
  return {transfer_->buffer.data + (offset - begin()),
          static_cast<size_t>(end() - offset)};
}

}  // namespace pipeline::internal
