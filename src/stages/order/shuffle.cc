// Permutes one window of rows after another. Unlike a sliding buffer, this
// needs no payload in its state.

#include <algorithm>
#include <atomic>
#include <span>
#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/data/row_selection.h"
#include "src/engine/reorder/deferred_ops.h"
#include "src/engine/task_stage.h"
#include "src/stages/common/window_planner.h"

namespace pipeline {
namespace internal {
namespace {

constexpr size_t kShuffledBlockBytes = size_t{512} << 10;
constexpr size_t kMaxShuffledRows = 2048;

// A window in its new order. Tasks gather its rows, each row once, and the one
// that gathers a block's last row lets go of that block.
class ShuffledWindow {
 public:
  ShuffledWindow(Window window, uint64_t key)
      : window_(std::move(window)), left_(window_.parts.size()) {
    const uint64_t window_key = Hash({key, window_.hash.bits()});
    const std::span rows(window_.rows);
    for (size_t i = 0; i < rows.size(); ++i)  // Fisher-Yates.
      std::swap(rows[i], rows[i + RandomBelow(window_key, i, rows.size() - i)]);
    for (size_t i = 0; i < left_.size(); ++i)
      left_[i] = window_.parts[i].end - window_.parts[i].begin;
    for (const Window::Row row : rows.first(window_.resumed.value_or(0)))
      Release({row.part, 1});
  }

  // Its parts' blocks must not be read, since tasks may be letting go of them.
  const Window& window() const { return window_; }

  Block Gather(size_t first, size_t count) {
    const auto rows = std::span(window_.rows).subspan(first, count);
    RowSelection selection = {window_.schema, window_.CursorAfter(first)};
    selection.picks.resize(count);
    std::transform(rows.begin(), rows.end(), selection.picks.begin(),
                   [this](Window::Row row) {
                     return RowSelection::Pick{
                         window_.parts[row.part].block.get(), row.row, 1};
                   });
    const std::vector<Drawn> drawn = CountByPart(rows);
    selection.parts.reserve(drawn.size());
    for (const Drawn each : drawn) {
      selection.parts.push_back({window_.parts[each.part].block, each.rows});
      Release(each);
    }
    return selection();
  }

 private:
  struct Drawn {
    uint32_t part;
    uint32_t rows;
  };

  // Among very many parts few come twice, and are then listed twice.
  std::vector<Drawn> CountByPart(std::span<const Window::Row> rows) const {
    std::vector<Drawn> drawn;
    if (left_.size() > 8 * rows.size()) {
      drawn.reserve(rows.size());
      for (const Window::Row row : rows) drawn.push_back({row.part, 1});
      return drawn;
    }
    drawn.resize(left_.size());
    for (const Window::Row row : rows)
      drawn[row.part] = {row.part, drawn[row.part].rows + 1};
    std::erase_if(drawn, [](Drawn each) { return each.rows == 0; });
    return drawn;
  }

  void Release(Drawn drawn) {
    if ((left_[drawn.part] -= drawn.rows) == 0)
      window_.parts[drawn.part].block = nullptr;
  }

  Window window_;
  std::vector<std::atomic<uint32_t>> left_;  // Rows of each part.
};

class ShuffleStage : public TaskStage {
 public:
  ShuffleStage(const Op& op, int64_t window, uint64_t key, const OpenArgs& args)
      : TaskStage(args),
        input_(
            args,
            [key](Window rows) {
              return std::make_shared<ShuffledWindow>(std::move(rows), key);
            },
            "shuffle", op.input(), window, args,
            ShuffleRequest{Hash({key}), window}) {}

 private:
  std::function<Block()> PlanTask() override {
    while (left_ == 0) {
      current_ = input_.Take();
      if (!current_) return nullptr;
      left_ = window().size() - window().resumed.value_or(0);
    }
    const size_t count = NextBlockRows();
    if (count < RowSelection::kMinForTask) {
      // Such rows are large, and selecting them early would only fill the
      // budget.
      if (tasks_ahead() > 0) return nullptr;
      RunAtOnce();
    }
    BufferPool* copy_to = WouldPinWindow() ? &context().pool() : nullptr;
    const size_t first = window().size() - left_;
    left_ -= count;
    input_.ReadAhead(first + count);
    return [shuffled = current_, first, count, copy_to] {
      Block block = shuffled->Gather(first, count);
      if (copy_to != nullptr) Compact(block, *copy_to);
      return block;
    };
  }

  const Window& window() const { return current_->window(); }

  size_t NextBlockRows() const {
    const size_t block_bytes = budget().BlockBytes(kShuffledBlockBytes, 8);
    const auto rows_in = [this](size_t bytes) {
      return bytes * window().size() / (window().bytes + 1) + 1;
    };
    // Even large rows come several at a time, which saves the driver work.
    const size_t min = std::min<size_t>(32, rows_in(8 * block_bytes));
    return std::min(left_,
                    std::clamp(rows_in(block_bytes), min, kMaxShuffledRows));
  }

  // A block of small rows has views into nearly all of the window's buffers,
  // and the last blocks are still waiting while the next window is read. They
  // must be copied if the budget cannot hold two windows.
  bool WouldPinWindow() const {
    constexpr size_t kLargeRow = size_t{32} << 10;
    return window().bytes > budget().limit() / 4 &&
           window().bytes / window().size() < kLargeRow &&
           !budget().PartIsFull(Budget::Use::kResults) &&
           left_ <= (depth() + 2) * NextBlockRows();
  }

  bool exhausted() const override { return left_ == 0 && input_.done(); }

  WindowPlanner<ShuffledWindow> input_;
  std::shared_ptr<ShuffledWindow> current_;
  size_t left_ = 0;  // Of its rows.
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
