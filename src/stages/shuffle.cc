// Permutes one window of rows after another. Unlike a sliding buffer, that
// needs no payload in its state.

#include "src/stages/shuffle.h"

#include <algorithm>
#include <span>
#include <utility>

#include "src/core/fail.h"
#include "src/core/random.h"
#include "src/stages/window.h"

namespace pipeline {
namespace internal {
namespace {

constexpr size_t kShuffledBlockBytes = size_t{256} << 10;
constexpr size_t kMostShuffledRows = 1024;

// A window that is being given out.
class Deck {
 public:
  Deck() = default;
  Deck(Window window, uint64_t key)
      : window_(std::move(window)),
        key_(Hash({key, window_.hash.bits()})),
        drawn_(window_.parts.size()) {
    Draw(window_.resumed.value_or(0));
    Release(nullptr);
  }

  size_t given() const { return given_; }
  size_t left() const { return window_.size() - given_; }

  BlockPtr Give() {
    const size_t count = std::min(
        {left(), kMostShuffledRows,
         kShuffledBlockBytes * window_.size() / (window_.bytes + 1) + 1});
    auto cursor = window_.CursorAfter(given_);
    BlockBuilder builder(window_.schema, count);
    for (const Window::Row row : Draw(count)) {
      builder.Append(*window_.parts[row.part].block, row.row);
    }
    Release(&builder);
    auto block = std::make_shared<Block>(builder.Finish());
    block->cursor = std::move(cursor);
    return block;
  }

 private:
  // The next `count` steps of a Fisher-Yates shuffle.
  std::span<const Window::Row> Draw(size_t count) {
    const std::span rows(window_.rows);
    for (size_t i = given_; i < given_ + count; ++i) {
      std::swap(rows[i], rows[i + RandomBelow(key_, i, rows.size() - i)]);
      if (drawn_[rows[i].part]++ == 0) touched_.push_back(rows[i].part);
    }
    given_ += count;
    return rows.subspan(given_ - count, count);
  }

  // Hands the drawn rows' payloads to `builder`, and lets go of emptied blocks.
  void Release(BlockBuilder* builder) {
    for (const uint32_t index : touched_) {
      Window::Part& part = window_.parts[index];
      if (builder != nullptr) builder->Keep(*part.block, drawn_[index]);
      part.rows -= std::exchange(drawn_[index], 0);
      if (part.rows == 0) part.block = nullptr;
    }
    touched_.clear();
  }

  Window window_;
  uint64_t key_ = 0;
  std::vector<uint32_t> drawn_;  // Per part, since the last Release().
  std::vector<uint32_t> touched_;
  size_t given_ = 0;
};

class ShuffleStage : public Stage {
 public:
  ShuffleStage(const Op& op, int64_t window, uint64_t key, const OpenArgs& args)
      : key_(key), input_("shuffle", op.input(), window, args, Hash({key})) {}

  BlockPtr Next() override {
    while (deck_.left() == 0) {
      std::optional<Window> window = input_.Take();
      if (!window) return nullptr;
      deck_ = Deck(*std::move(window), key_);
    }
    BlockPtr block = deck_.Give();
    input_.ReadAhead(deck_.given());
    return block;
  }

  bool done() const override { return deck_.left() == 0 && input_.done(); }

 private:
  uint64_t key_;
  WindowFeed input_;
  Deck deck_;
};

class ShuffleOp : public Op {
 public:
  ShuffleOp(OpInfo info, OpPtr input, int64_t window, uint64_t seed)
      : Op(std::move(info), std::move(input)), window_(window), seed_(seed) {
    CheckWindow("shuffle", window);
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override {
    return std::make_unique<ShuffleStage>(*this, window_,
                                          RandomKey(seed_, args), args);
  }

  std::optional<int64_t> Length() const override { return input().Length(); }

  std::string Arguments() const override {
    return fmt::format("window={}, seed={}", window_, seed_);
  }

  bool IsRandom() const override { return true; }

 private:
  int64_t window_;
  uint64_t seed_;
};

}  // namespace

bool IsShuffle(const Op& op) {
  return dynamic_cast<const ShuffleOp*>(&op) != nullptr;
}

}  // namespace internal

Dataset Dataset::Shuffle(int64_t window, const ShuffleOptions& options,
                         const Location& at) const {
  return internal::MakeDataset<internal::ShuffleOp>("Shuffle", at, op_, window,
                                                    options.seed);
}

}  // namespace pipeline
