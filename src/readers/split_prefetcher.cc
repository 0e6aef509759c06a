#include "src/readers/split_prefetcher.h"

#include <algorithm>
#include <utility>

namespace pipeline::internal {
namespace {

size_t FirstBlockBytes(const SourceOp& source, const Assignment& assignment,
                       size_t block_bytes) {
  if (!source.format().IsWholeFile()) return block_bytes;
  return std::max<size_t>(
      block_bytes, (*source.files())[assignment.splits.back().file].size);
}

}  // namespace

Piece::Piece(const SourceRun& run, Storage& storage, Assignment assignment,
             BlockSize block)
    : context_(run.context),
      storage_(&storage),
      lookahead_(*run.context, run.budget, Budget::Use::kReads),
      expected_bytes_(FirstBlockBytes(*run.source, assignment, block.bytes)),
      reader_(run, std::move(assignment), block),
      footprint_(storage.remote() ? reader_.Footprint(storage) : 0) {}

bool Piece::Announce(int64_t most) {
  if (announced_ < most && storage_->HasRoomToAnnounce() &&
      reader_.Announce(*storage_, most))
    announced_ = most;
  return announced_ >= most;
}

Block Piece::Read() {
  if (storage_->remote() && reader_.wraps())
    reader_.Announce(*storage_, INT64_MAX);
  Block block = storage_->Run([this] { return reader_.Read(); });
  if (storage_->remote()) footprint_ = reader_.Footprint(*storage_);
  return block;
}

void Piece::ReadAhead(size_t depth, bool needed) {
  if (lookahead_.busy() || reader_.exhausted() ||
      !lookahead_.HasRoom(depth, expected_bytes_)) {
    return;
  }
  if (needed ||
      lookahead_.budget().HasRoom(Budget::Use::kReads, expected_bytes_)) {
    if (std::exchange(announced_, INT64_MAX) < INT64_MAX &&
        storage_->remote()) {
      reader_.Announce(*storage_, INT64_MAX);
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

BlockPtr Piece::Pop() {
  while (BlockPtr block = lookahead_.Pop()) {
    if (block->rows() == 0) continue;
    expected_bytes_ = block->bytes();
    return block;
  }
  return nullptr;
}

}  // namespace pipeline::internal
