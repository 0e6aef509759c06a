#include "src/readers/split_prefetcher.h"

#include <algorithm>
#include <utility>

namespace pipeline::internal {
namespace {

size_t FirstBlockBytes(const SourceOp& source, const ReadRange& range,
                       size_t block_bytes) {
  if (!source.format().IsWholeFile()) return block_bytes;
  return std::max<size_t>(block_bytes,
                          source.FileSize(range.splits.back().file));
}

}  // namespace

SplitPrefetcher::SplitPrefetcher(const SourceRun& run, Storage& storage,
                                 ReadRange range, BlockSize block)
    : context_(run.context),
      storage_(&storage),
      lookahead_(*run.context, run.budget, Budget::Use::kReads),
      expected_bytes_(FirstBlockBytes(*run.source, range, block.bytes)),
      reader_(run, std::move(range), block),
      footprint_(storage.remote() ? reader_.Footprint(storage) : 0) {}

bool SplitPrefetcher::StartDownloads(int64_t max) {
  if (downloading_ < max && storage_->HasRoomToDownload() &&
      reader_.StartDownloads(*storage_, max))
    downloading_ = max;
  return downloading_ >= max;
}

Block SplitPrefetcher::Read() {
  if (storage_->remote() && reader_.wraps())
    reader_.StartDownloads(*storage_, INT64_MAX);
  Block block = storage_->Run([this] { return reader_.Read(); });
  if (storage_->remote()) footprint_ = reader_.Footprint(*storage_);
  return block;
}

void SplitPrefetcher::ReadAhead(size_t depth, bool needed) {
  if (lookahead_.busy() || reader_.exhausted() ||
      !lookahead_.HasRoom(depth, expected_bytes_)) {
    return;
  }
  if (needed ||
      lookahead_.budget().HasRoom(Budget::Use::kReads, expected_bytes_)) {
    if (std::exchange(downloading_, INT64_MAX) < INT64_MAX &&
        storage_->remote()) {
      reader_.StartDownloads(*storage_, INT64_MAX);
    }
    if (lookahead_.size() == 0 && on_io_threads_ != storage_->slow()) {
      on_io_threads_ = !on_io_threads_;
      lookahead_ =
          Lookahead(*context_, lookahead_.budget(), Budget::Use::kReads,
                    on_io_threads_ ? storage_->io_executor() : nullptr);
    }
    lookahead_.Launch(expected_bytes_, [this] { return Read(); });
  }
}

BlockPtr SplitPrefetcher::Pop() {
  while (BlockPtr block = lookahead_.Pop()) {
    if (block->rows() == 0) continue;
    expected_bytes_ = block->bytes();
    return block;
  }
  return nullptr;
}

}  // namespace pipeline::internal
