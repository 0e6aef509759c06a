#include "src/io/remote_file.h"

#include <algorithm>
#include <utility>

#include "src/base/fail.h"
#include "src/base/system/process.h"
#include "src/io/file_systems.h"

namespace pipeline::internal {
namespace {

constexpr size_t kOwnLargestRequest = size_t{2} << 20;
// Fewer bytes than this would arrive no sooner.
constexpr int64_t kMinRequest = int64_t{64} << 10;
// Sniffing and decoding step back this far at most.
constexpr int64_t kKeepBehind = int64_t{8} << 10;

}  // namespace

RemoteFile::RemoteFile(const FileInfo& info, Downloads* shared, size_t window)
    : object_(std::make_shared<const RemoteObject>(
          RemoteObject{info, FileSystemFor(info.name)})),
      downloads_(shared),
      generation_(ForkGeneration()) {
  if (shared != nullptr) return;
  state_->own = std::make_unique<Downloads>(
      window, kOwnLargestRequest, kMinRequest, Downloads::LoaderResources{});
  downloads_ = state_->own.get();
}

RemoteFile::~RemoteFile() {
  // In a forked child, its locks may be held for good.
  if (generation_ != ForkGeneration()) std::ignore = state_.release();
}

bool RemoteFile::Extend(int64_t from, int64_t horizon, int64_t end) {
  std::deque<ChunkPtr>& chunks = state_->chunks;
  int64_t next = chunks.empty() ? from : chunks.back()->end();
  while (next < std::min({horizon, end, info().size})) {
    ChunkPtr chunk = downloads_->Fetch(object_, next, end, false);
    if (!chunk) return false;
    next = chunk->end();
    chunks.push_back(std::move(chunk));
  }
  return true;
}

bool RemoteFile::Prefetch(int64_t begin, int64_t end, int64_t max_bytes) {
  if (begin >= std::min(end, info().size)) return true;
  // The old chunks live until the end, so that the new range can reuse them.
  const std::deque<ChunkPtr> old = std::exchange(state_->chunks, {});
  begin_ = begin;
  end_ = std::min(end, info().size);
  if (!state_->own && (begin > 0 || end_ < info().size))
    downloads_->KeepHead(object_);
  return Extend(begin, begin + std::min(max_bytes, downloads_->window()), end_);
}

RemoteFile::ChunkPtr RemoteFile::ChunkAt(int64_t offset, int64_t wanted_end) {
  if (ChunkPtr head = downloads_->HeadOf(info().name, offset)) return head;
  std::deque<ChunkPtr>& chunks = state_->chunks;
  if (chunks.empty() || offset < chunks.front()->begin() ||
      offset > chunks.back()->end()) {
    chunks.clear();
    run_begin_ = offset;
  }
  while (!chunks.empty() && chunks.front()->end() + kKeepBehind <= offset) {
    chunks.pop_front();
  }

  int64_t horizon = (chunks.empty() ? offset : chunks.front()->begin()) +
                    downloads_->window();
  int64_t end = end_;
  if (offset < begin_ || offset >= end_) {
    // Outside the prefetched range, it reads ahead by as much as has been read
    // sequentially so far.
    const int64_t run = offset - std::max(run_begin_, offset < end_ ? 0 : end_);
    horizon = std::min(horizon, wanted_end + std::max<int64_t>(run, 0));
    end = run >= downloads_->chunk_bytes()
              ? info().size
              : std::max(wanted_end + 2 * run, offset + kMinRequest);
  }
  if (chunks.empty() || offset == chunks.back()->end()) {
    chunks.push_back(downloads_->Fetch(object_, offset, end, true));
  }
  Extend(offset, horizon, end);
  return *std::ranges::find_if(chunks, [offset](const ChunkPtr& chunk) {
    return offset < chunk->end();
  });
}

size_t RemoteFile::ReadAt(int64_t offset, std::span<char> out) {
  if (generation_ != ForkGeneration()) {
    Fail(Code::kFailedPrecondition,
         "{} was opened before a fork(), and only the parent may read it.",
         Quote(info().name));
  }
  const int64_t end = std::min(offset + std::ssize(out), info().size);
  int64_t at = offset;
  try {
    while (at < end) {
      at += static_cast<int64_t>(
          ChunkAt(at, end)->Wait(at).copy(&out[at - offset], end - at));
    }
  } catch (const Error&) {
    if (at > offset) return at - offset;  // The next call meets it again.
    state_->chunks.clear();               // And the one after that asks anew.
    throw;
  }
  return at - offset;
}

}  // namespace pipeline::internal
