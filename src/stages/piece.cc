#include "src/stages/piece.h"

#include <algorithm>
#include <utility>

namespace pipeline::internal {
namespace {

size_t FirstBlockBytes(const SourceOp& source, const Assignment& assignment,
                       size_t block_bytes) {
  if (!source.format().IsWholeFile()) return block_bytes;
  return std::max<size_t>(
      block_bytes, (*source.files())[assignment.extents.back().file].size);
}

}  // namespace

Piece::Piece(const SourceRun& run, Assignment assignment, size_t block_bytes)
    : context_(run.context),
      lookahead_(*run.context, Budget::Share::kReads),
      expected_bytes_(FirstBlockBytes(*run.source, assignment, block_bytes)),
      reader_(run, std::move(assignment), block_bytes) {}

void Piece::ReadAhead(size_t depth, bool needed) {
  if (lookahead_.busy() || reader_.exhausted() ||
      !lookahead_.HasRoom(depth, expected_bytes_)) {
    return;
  }
  if (needed ||
      context_->budget().HasRoom(Budget::Share::kReads, expected_bytes_)) {
    lookahead_.Launch(expected_bytes_, [this] { return reader_.Read(); });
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
