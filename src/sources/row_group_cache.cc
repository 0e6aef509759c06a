#include "src/sources/row_group_cache.h"

#include <algorithm>

#include "src/io/io_threads.h"

namespace pipeline::internal {
namespace {

RowSpan Hull(const std::vector<RowSpan>& spans) {
  RowSpan hull = spans[0];
  for (const RowSpan& span : spans) {
    hull.begin = std::min(hull.begin, span.begin);
    hull.end = std::max(hull.end, span.end);
  }
  return hull;
}

}  // namespace

RowGroupCache::RowGroupCache(const ArrowOp& op, std::vector<RowSpan> wanted,
                             Context& context, uint32_t copy,
                             std::shared_ptr<Executor> executor)
    : context_(&context),
      wanted_(std::move(wanted)),
      decoded_(Hull(wanted_).begin),
      reader_(op, Hull(wanted_), context, copy),
      lookahead_(context, context.budget(), Budget::Share::kReads,
                 std::move(executor)) {}

std::shared_ptr<Block> RowGroupCache::Take(int64_t row, int64_t most) {
  while (row >= decoded_) {
    BlockPtr block = lookahead_.Pop();
    if (!block) {
      awaited_ = true;
      return nullptr;
    }
    block_bytes_ = block->bytes();
    const int64_t first = decoded_;
    decoded_ += std::ssize(block->addresses);
    int64_t left = 0;
    for (const RowSpan& span : wanted_) {
      left += std::max<int64_t>(
          std::min(span.end, decoded_) - std::max(span.begin, first), 0);
    }
    if (left > 0) held_[first] = {std::move(block), left};
  }
  const auto found = std::prev(held_.upper_bound(row));
  Held& held = found->second;
  auto rows =
      std::make_shared<Block>(Unabridge(*held.block, row - found->first, most));
  held.left -= std::ssize(rows->addresses);
  if (held.left == 0) held_.erase(found);
  return rows;
}

void RowGroupCache::ReadAhead(size_t depth, size_t& bytes) {
  if (block_bytes_ > 0) bytes = std::exchange(block_bytes_, 0);
  if (lookahead_.busy() || reader_.rows_left() == 0 ||
      !lookahead_.HasRoom(depth, bytes) ||
      !(awaited_ || context_->budget().HasRoom(Budget::Share::kReads, bytes))) {
    return;
  }
  awaited_ = false;
  lookahead_.Launch(bytes, [this, stop = context_->stop_token()] {
    const StopScope scope(stop);
    return reader_.Read();
  });
}

}  // namespace pipeline::internal
