// Permutes one window of rows after another. Unlike a sliding buffer, a window
// can be read again, so the state is only where it began and how far it is
// given out.

#include <algorithm>
#include <limits>
#include <utility>

#include "src/core/fail.h"
#include "src/core/random.h"
#include "src/runtime/row_feed.h"

namespace pipeline {
namespace internal {
namespace {

constexpr size_t kBlockBytes = size_t{256} << 10;
constexpr size_t kMostRows = 1024;
constexpr int64_t kLargestWindow = std::numeric_limits<int32_t>::max();
// So that a state survives JSON readers whose numbers are doubles.
constexpr int64_t kHashMask = (int64_t{1} << 48) - 1;

struct WindowState {
  Position start{};
  int64_t size = 0;
  int64_t hash = 0;  // Of the rows' addresses.
  int64_t given = 0;
};

class Window {
 public:
  explicit Window(Position start = {}) : start_(std::move(start)) {}

  size_t size() const { return rows_.size(); }
  size_t given() const { return given_; }
  size_t bytes() const { return bytes_; }
  int64_t hash() const { return static_cast<int64_t>(hash_ >> 16); }

  void Add(const BlockPtr& block, size_t begin, size_t end) {
    const auto part = static_cast<uint32_t>(parts_.size());
    parts_.push_back({block, end - begin});
    if (schema_->empty()) schema_ = block->schema;
    bytes_ += block->bytes() * (end - begin) / block->rows();
    rows_.resize(rows_.size() + end - begin);
    Row* next = rows_.data() + rows_.size() - (end - begin);
    for (size_t row = begin; row < end; ++row) {
      *next++ = {part, static_cast<uint32_t>(row)};
      const Address& address = block->addresses[row];
      hash_ = (hash_ + 1 + address.record + (int64_t{address.file} << 32) +
               address.copy * kGoldenRatio) *
              kGoldenRatio;
      hash_ ^= hash_ >> 29;
    }
  }

  // Passes over the next `count` rows.
  void Skip(uint64_t key, size_t count) {
    Draw(key, count);
    Release(nullptr);
  }

  BlockPtr Give(uint64_t key) {
    const size_t count = std::min(
        {size() - given_, kMostRows, kBlockBytes * size() / (bytes_ + 1) + 1});
    auto cursor = MakeCursor(
        [state = WindowState{start_, std::ssize(rows_), hash(),
                             static_cast<int64_t>(given_)}](size_t row) {
          return StageState{
              {{"size", {state.size}},
               {"hash", {state.hash}},
               {"given", {state.given + static_cast<int64_t>(row) + 1}}},
              {state.start.Save()}};
        });
    BlockBuilder builder(schema_, count);
    for (const Row row : Draw(key, count)) {
      builder.Append(*parts_[row.part].block, row.row);
    }
    Release(&builder);
    auto block = std::make_shared<Block>(builder.Finish());
    block->cursor = std::move(cursor);
    return block;
  }

 private:
  struct Part {
    BlockPtr block;
    size_t left = 0;
    size_t drawn = 0;  // Since the last Release().
  };
  struct Row {
    uint32_t part;
    uint32_t row;
  };

  // The next `count` steps of a Fisher-Yates shuffle.
  std::span<const Row> Draw(uint64_t key, size_t count) {
    key = Hash({key, hash_});
    for (size_t i = given_; i < given_ + count; ++i) {
      std::swap(rows_[i], rows_[i + RandomBelow(key, i, size() - i)]);
      if (parts_[rows_[i].part].drawn++ == 0) touched_.push_back(rows_[i].part);
    }
    given_ += count;
    return std::span(rows_).subspan(given_ - count, count);
  }

  // Hands the drawn rows' payloads to `builder`, and lets go of emptied blocks.
  void Release(BlockBuilder* builder) {
    for (const uint32_t index : touched_) {
      Part& part = parts_[index];
      if (builder != nullptr) builder->Keep(*part.block, part.drawn);
      part.left -= std::exchange(part.drawn, 0);
      if (part.left == 0) part.block = nullptr;
    }
    touched_.clear();
  }

  Position start_;
  SchemaPtr schema_ = NoFields();
  std::vector<Part> parts_;
  std::vector<Row> rows_;
  std::vector<uint32_t> touched_;
  size_t given_ = 0;
  size_t bytes_ = 0;
  uint64_t hash_ = 0;
};

class ShuffleStage : public Stage {
 public:
  ShuffleStage(const Op& op, size_t window, uint64_t key, const OpenArgs& args)
      : window_(window),
        tolerant_(args.tolerant),
        key_(key),
        budget_(&args.context.budget()),
        charge_(*budget_, Budget::Share::kWindows),
        input_(op.input(), args.ForInput(args.state.Input(), Hash({key}))),
        next_(input_.position()) {
    if (args.state.empty()) return;
    const int64_t size =
        args.state.Number("size", static_cast<int64_t>(window));
    if (size == 0) FailState("a shuffle's window is empty");
    resumed_ = {.size = size,
                .hash = args.state.Number("hash", kHashMask),
                .given = args.state.Number("given", size)};
  }

  BlockPtr Next() override {
    while (current_.given() == current_.size()) {
      if (!Fill(window_) || (next_.size() == 0 && !resumed_)) return nullptr;
      current_ = std::exchange(next_, Window(input_.position()));
      charge_.Set(0);
      closed_ = false;
      if (resumed_) Resume();
    }
    BlockPtr block = current_.Give(key_);
    // Reading at the pace of giving avoids both a stall between windows and
    // the memory of two.
    if (budget_->HasRoom(Budget::Share::kWindows, kBlockBytes)) {
      Fill(current_.given(), true);
      charge_.Set(next_.bytes());
    }
    return block;
  }

  bool done() const override {
    return current_.given() == current_.size() && next_.size() == 0 &&
           !resumed_ && input_.done();
  }

 private:
  // Adds to the next window until it has `rows`. True if it is complete.
  bool Fill(size_t rows, bool early = false) {
    const size_t size = resumed_ ? resumed_->size : window_;
    while (!closed_ && next_.size() < std::min(rows, size)) {
      if (!input_.Ready()) return input_.done();
      size_t count = std::min(input_.good(), size - next_.size());
      if (count == 0)
        count = MeetFault(*input_.block()->NextFault(input_.row()));
      if (count > 0)
        next_.Add(input_.block(), input_.row(), input_.row() + count);
      input_.Advance(count);
      if (!early) CheckMemory();
    }
    if (!early) CheckMemory();
    return closed_ || next_.size() == size;
  }

  // Returns whether the tombstone joins the window. One that ends the stream
  // is a window by itself, so that it comes after the rows before it.
  size_t MeetFault(const Fault& fault) {
    if (tolerant_ && fault.damage) return 1;
    if (resumed_) std::rethrow_exception(fault.error);
    closed_ = true;
    return next_.size() == 0 ? 1 : 0;
  }

  void CheckMemory() const {
    const std::optional<size_t> limit = budget_->explicit_limit();
    if (limit && next_.bytes() > *limit) {
      Fail(Code::kResourceExhausted,
           "A shuffle window of {} records needs more than the Loader's memory "
           "of {} bytes: the first {} take {}. Give it more, or a smaller "
           "window.",
           window_, *limit, next_.size(), next_.bytes());
    }
  }

  void Resume() {
    if (current_.size() != static_cast<size_t>(resumed_->size) ||
        current_.hash() != resumed_->hash) {
      Fail(Code::kFailedPrecondition,
           "The records at the saved position are not those that were there "
           "when the state was saved.");
    }
    current_.Skip(key_, resumed_->given);
    resumed_.reset();
  }

  size_t window_;
  bool tolerant_;
  uint64_t key_;
  Budget* budget_;
  Budget::Charge charge_;  // For `next_`.
  RowFeed input_;
  Window current_;
  Window next_;
  bool closed_ = false;  // `next_` has met a fault.
  std::optional<WindowState> resumed_;
};

class ShuffleOp : public Op {
 public:
  ShuffleOp(OpInfo info, OpPtr input, int64_t window, uint64_t seed)
      : Op(std::move(info), std::move(input)), window_(window), seed_(seed) {
    if (window < 1) {
      FailArgument("A shuffle's window is {}, but must be at least 1.", window);
    }
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override {
    return std::make_unique<ShuffleStage>(
        *this, std::min(window_, kLargestWindow), RandomKey(seed_, args), args);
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
}  // namespace internal

Dataset Dataset::Shuffle(int64_t window, const ShuffleOptions& options,
                         const Location& at) const {
  return internal::MakeDataset<internal::ShuffleOp>("Shuffle", at, op_, window,
                                                    options.seed);
}

}  // namespace pipeline
