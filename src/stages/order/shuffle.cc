// Permutes one window of rows after another. Unlike a sliding buffer, this
// needs no payload in its state.

#include <algorithm>
#include <span>
#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/data/row_selection.h"
#include "src/engine/reorder/deferred_ops.h"
#include "src/engine/task_stage.h"
#include "src/stages/common/window.h"

namespace pipeline {
namespace internal {
namespace {

constexpr size_t kShuffledBlockBytes = size_t{256} << 10;
constexpr size_t kMaxShuffledRows = 1024;

// A window that is being given out.
class ShuffleWindow {
 public:
  ShuffleWindow() = default;
  ShuffleWindow(Window window, uint64_t key, size_t block_bytes)
      : window_(std::move(window)),
        block_bytes_(block_bytes),
        key_(Hash({key, window_.hash.bits()})),
        drawn_(window_.parts.size()) {
    Draw(window_.resumed.value_or(0));
    Release();
  }

  const Window& window() const { return window_; }
  size_t given() const { return given_; }
  size_t left() const { return window_.size() - given_; }
  // How many rows the next block gets.
  size_t next_block_rows() const {
    const auto rows_in = [this](size_t bytes) {
      return bytes * window_.size() / (window_.bytes + 1) + 1;
    };
    // Even large rows come several at a time, which saves the driver work.
    const size_t min = std::min<size_t>(32, rows_in(8 * block_bytes_));
    return std::min(left(),
                    std::clamp(rows_in(block_bytes_), min, kMaxShuffledRows));
  }

  RowSelection SelectRows() {
    RowSelection selection = {window_.schema, window_.CursorAfter(given_)};
    const std::span<const Window::Row> rows = Draw(next_block_rows());
    selection.picks.resize(rows.size());
    std::transform(rows.begin(), rows.end(), selection.picks.begin(),
                   [this](Window::Row row) {
                     return RowSelection::Pick{
                         window_.parts[row.part].block.get(), row.row, 1};
                   });
    selection.parts = Release();
    return selection;
  }

 private:
  // The next `count` rows of a Fisher-Yates shuffle. Its steps are taken in
  // long runs, while the window is in the cache.
  std::span<const Window::Row> Draw(size_t count) {
    constexpr size_t kRun = 16384;
    const std::span rows(window_.rows);
    if (placed_ < given_ + count) {
      const size_t end = std::min(given_ + std::max(count, kRun), rows.size());
      for (size_t i = std::exchange(placed_, end); i < end; ++i) {
        std::swap(rows[i], rows[i + RandomBelow(key_, i, rows.size() - i)]);
      }
    }
    const std::span drawn = rows.subspan(given_, count);
    for (const Window::Row row : drawn) {
      if (drawn_[row.part]++ == 0) touched_.push_back(row.part);
    }
    given_ += count;
    return drawn;
  }

  // Returns the blocks of the rows just drawn, and releases those that have no
  // rows left.
  std::vector<RowSelection::Part> Release() {
    std::vector<RowSelection::Part> parts;
    parts.reserve(touched_.size());
    for (const uint32_t index : touched_) {
      Window::Part& part = window_.parts[index];
      parts.push_back({part.block, drawn_[index]});
      part.rows -= std::exchange(drawn_[index], 0);
      if (part.rows == 0) part.block = nullptr;
    }
    touched_.clear();
    return parts;
  }

  Window window_;
  size_t block_bytes_ = 0;
  uint64_t key_ = 0;
  std::vector<uint32_t> drawn_;  // Per part, since the last Release().
  std::vector<uint32_t> touched_;
  size_t placed_ = 0;
  size_t given_ = 0;
};

class ShuffleStage : public TaskStage {
 public:
  ShuffleStage(const Op& op, int64_t window, uint64_t key, const OpenArgs& args)
      : TaskStage(args),
        key_(key),
        input_("shuffle", op.input(), window, args,
               ShuffleRequest{Hash({key}), window}) {}

 private:
  std::function<Block()> PlanTask() override {
    while (window_rows_.left() == 0) {
      std::optional<Window> window = input_.Take();
      if (!window) return nullptr;
      window_rows_ = ShuffleWindow(*std::move(window), key_,
                                   budget().BlockBytes(kShuffledBlockBytes, 8));
    }
    if (window_rows_.next_block_rows() < RowSelection::kMinForTask) {
      // Such rows are large, and selecting them early would only fill the
      // budget.
      if (tasks_ahead() > 0) return nullptr;
      RunAtOnce();
    }
    const bool copies = WouldPinWindow();
    RowSelection selection = window_rows_.SelectRows();
    input_.ReadAhead(window_rows_.given());
    if (!copies) return selection;
    return [selection = std::move(selection), &pool = context().pool()] {
      Block block = selection();
      Compact(block, pool);
      return block;
    };
  }

  // A block of small rows has views into nearly all of the window's buffers,
  // and the last blocks are still waiting while the next window is read. They
  // must be copied if the budget cannot hold two windows.
  bool WouldPinWindow() const {
    constexpr size_t kLargeRow = size_t{32} << 10;
    const Window& window = window_rows_.window();
    return window.bytes > budget().limit() / 4 &&
           window.bytes / window.size() < kLargeRow &&
           !budget().PartIsFull(Budget::Use::kResults) &&
           window_rows_.left() <=
               (depth() + 2) * window_rows_.next_block_rows();
  }

  bool exhausted() const override {
    return window_rows_.left() == 0 && input_.done();
  }

  uint64_t key_;
  WindowFeed input_;
  ShuffleWindow window_rows_;
};

class ShuffleOp : public Op {
 public:
  ShuffleOp(OpInfo info, OpPtr input, int64_t window, uint64_t seed)
      : Op(std::move(info), std::move(input)), window_(window), seed_(seed) {
    CheckPositive("A shuffle's window", window);
    ChangeTraits().rows = RowMapping::kOneToOne;
    ChangeTraits().order = {
        .random_draws = 1, .reorders = true, .is_shuffle = true};
    for (const Op* op : Lineage()) op->PrepareForShuffle();
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override {
    return std::make_unique<ShuffleStage>(*this, window_,
                                          RandomKey(seed_, args), args);
  }

  std::string Arguments() const override {
    return fmt::format("window={}, seed={}", window_, seed_);
  }

 private:
  int64_t window_;
  uint64_t seed_;
};

const Factory kShuffleFactory("shuffle", [](CallReader& call) {
  return call.input().Shuffle(call.Get<int64_t>("window"),
                              {call.Get<uint64_t>("seed")}, call.at());
});

}  // namespace
}  // namespace internal

Dataset Dataset::Shuffle(int64_t window, const ShuffleOptions& options,
                         const Location& at) const {
  return internal::MakeBeforeReads<internal::ShuffleOp>(
      "Shuffle", at, op_, internal::Drops::kAnything, window, options.seed);
}

}  // namespace pipeline
