// An input that a stage consumes a few rows at a time.

#ifndef PIPELINE_ENGINE_ROW_FEED_H_
#define PIPELINE_ENGINE_ROW_FEED_H_

#include <cstddef>

#include "src/engine/op.h"

namespace pipeline::internal {

// `Blocks` has Next() and done(), as Input does.
template <typename Blocks>
class BasicRowFeed {
 public:
  BasicRowFeed(const Op& op, const OpenArgs& args)
      : input_(op, args), position_(Position::Of(args.state)) {}

  Blocks& blocks() { return input_; }

  // Whether a row is available now. The next four methods need one.
  bool Ready() {
    while (!block_ || block_->rows() == 0) {
      block_ = input_.Next();
      if (!block_) return false;
    }
    return true;
  }
  const BlockPtr& block() const { return block_; }
  size_t row() const { return row_; }
  size_t left() const { return block_->rows() - row_; }
  // How many rows are left before the next tombstone, or the block's end.
  size_t good() const {
    const Fault* fault = block_->NextFault(row_);
    return fault != nullptr ? fault->row - row_ : left();
  }

  // The tombstone at row(), if good() is 0.
  const Fault& fault() const { return *block_->NextFault(row_); }

  // Consumes `count` rows, at most left(), and returns them as a block.
  std::shared_ptr<Block> Take(size_t count) {
    auto rows = std::make_shared<Block>(Slice(*block_, row_, row_ + count));
    Advance(count);
    return rows;
  }
  // Likewise, but drops them.
  void Advance(size_t count) {
    if (count == 0) return;
    row_ += count;
    position_.cursor = block_->cursor;
    position_.row = row_ - 1;
    if (row_ < block_->rows()) return;
    block_ = nullptr;
    row_ = 0;
  }

  // After the last row consumed.
  const Position& position() const { return position_; }
  bool done() const { return !block_ && input_.done(); }

 private:
  Blocks input_;
  BlockPtr block_;
  size_t row_ = 0;
  Position position_;
};
using RowFeed = BasicRowFeed<Input>;

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_ROW_FEED_H_
