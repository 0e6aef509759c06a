// The stages that run old ranks' streams. AssignStreams() decides which new
// rank gets which.

#include "src/engine/resume/streams.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "src/base/fail.h"
#include "src/engine/resume/old_rules.h"
#include "src/engine/row_feed.h"

namespace pipeline::internal {
namespace {

constexpr size_t kStreamNumbers = 6;

enum class StreamOrder : uint8_t {
  // This takes no more memory than a single stream.
  kOneAfterAnother,
  // One element from each in turn, since they may never end.
  kInTurn,
  // One after another, and each stays in the state for its cycle to take over.
  kDrained,
};

class StreamsStage : public Stage {
 public:
  StreamsStage(const char* key, const Op& op, std::vector<OldStream> streams,
               StreamOrder order, const OpenArgs& args)
      : key_(key),
        op_(&op),
        args_(args.ForLater()),
        order_(order),
        streams_(std::move(streams)),
        feeds_(streams_.size()),
        drain_(order == StreamOrder::kDrained ? std::make_shared<StageState>()
                                              : nullptr) {
    for (const OldStream& stream : streams_) Open(stream);  // Refuses damage.
    const auto is_shared = [](const OldStream& stream) {
      return stream.slice.width() < StreamSlice::kWhole / 2;
    };
    if (order == StreamOrder::kInTurn && !streams_.empty() &&
        std::all_of(streams_.begin(), streams_.end(), is_shared)) {
      args_.context.warnings().Add(
          kStreamsKey,
          "The state is of fewer ranks, whose streams may never end, so this "
          "rank will go on making elements that it leaves to others. That ends "
          "with the pass if each source has its own shard(), and nothing but a "
          "mix joins endless inputs.");
    }
  }

  BlockPtr Next() override {
    if (done()) return nullptr;
    OldStream& stream = streams_[current_];
    if (!feeds_[current_]) feeds_[current_] = Open(stream);
    RowFeed& feed = *feeds_[current_];
    if (!feed.Ready()) return feed.done() ? EndStream() : nullptr;

    size_t count = 0;
    const size_t max = order_ == StreamOrder::kInTurn ? 1 : feed.left();
    while (count < max &&
           (count >= feed.good() || stream.slice.Has(stream.passed + count)))
      ++count;
    auto block = std::make_shared<Block>(NoFields());
    if (count > 0) {
      *block = Slice(*feed.block(), feed.row(), feed.row() + count);
      block->cursor = CursorFor(block->cursor);
    }
    count = std::max<size_t>(count, 1);
    feed.Advance(count);
    stream.passed += static_cast<int64_t>(count);
    stream.position = feed.position();
    if (order_ == StreamOrder::kInTurn) {
      PassTurn(streams_);
      PassTurn(feeds_);
    }
    return block;
  }

  bool done() const override { return current_ == streams_.size(); }

  // Once done(): the drained streams, each with the position of its cycle.
  const std::vector<OldStream>& drained() const { return drained_; }

 private:
  template <typename T>
  static void PassTurn(std::vector<T>& items) {
    std::rotate(items.begin(), items.begin() + 1, items.end());
  }

  std::unique_ptr<RowFeed> Open(const OldStream& stream) const {
    const StageState state = stream.position.Save();
    OpenArgs args = args_.WithState(state);
    args.order.epoch = stream.round;
    args.SetShardGivenBy(*op_, stream.shard);
    args.resume.drain = drain_;
    // A repeat's streams run within that repeat's own stage.
    args.wrapped = key_ != kStreamsKey;
    return std::make_unique<RowFeed>(*op_, args);
  }

  BlockPtr EndStream() {
    const auto at = static_cast<ptrdiff_t>(current_);
    const StageState last = streams_[at].position.Save();
    skips_passed_ = std::max(skips_passed_, last.SkipsPassed());
    if (order_ == StreamOrder::kDrained) {
      OldStream& stream = drained_.emplace_back(streams_[at]);
      stream.position = Position::Of(std::exchange(*drain_, {}));
      stream.passed = 0;
      streams_[at].position = Position::Of(HandedOver(stream.position.Save()));
      feeds_[current_++] = nullptr;
    } else {
      streams_.erase(streams_.begin() + at);
      feeds_.erase(feeds_.begin() + at);
    }
    return std::make_shared<Block>(NoFields());
  }

  std::shared_ptr<const Cursor> CursorFor(
      std::shared_ptr<const Cursor> rows) const {
    return MakeCursor([key = key_, before = streams_, current = current_,
                       rows = std::move(rows), order = order_,
                       skips = skips_passed_](size_t row) {
      std::vector<OldStream> streams = before;
      streams[current].passed += static_cast<int64_t>(row) + 1;
      streams[current].position = {rows, row};
      if (order == StreamOrder::kInTurn) PassTurn(streams);
      StageState state = EncodeStreams(key, streams);
      state.skips_passed = skips;
      return state;
    });
  }

  const char* key_;
  const Op* op_;
  OpenArgs args_;
  StreamOrder order_;
  std::vector<OldStream> streams_;
  std::vector<std::unique_ptr<RowFeed>> feeds_;  // Null until it is read.
  size_t current_ = 0;
  std::shared_ptr<StageState> drain_;
  std::vector<OldStream> drained_;
  size_t skips_passed_ = 0;
};

// Drains the streams, and then runs the op from the state that its cycle makes
// of them.
class TakeOverStage : public Stage {
 public:
  TakeOverStage(const Op& op, const CycleOp& cycle, const OpenArgs& args)
      : op_(&op),
        cycle_(&cycle),
        args_(args.ForLater()),
        frontier_(args.state.Counts(kFrontierKey, cycle.FrontierAt({}).size())),
        old_(kStreamsKey, op,
             DecodeStreams(kStreamsKey, args.state, frontier_.size()),
             StreamOrder::kDrained, args) {}

  BlockPtr Next() override {
    if (!old_.done())
      return WithStateValue(old_.Next(), kFrontierKey, frontier_);
    if (!own_) {
      const StageState start =
          HandedOver(cycle_->TakeOver(old_.drained(), frontier_));
      own_.emplace(*op_, args_.WithState(start));
    }
    return own_->Next();
  }

  bool done() const override { return own_ && own_->done(); }

 private:
  const Op* op_;
  const CycleOp* cycle_;
  OpenArgs args_;
  Frontier frontier_;
  StreamsStage old_;
  std::optional<Input> own_;
};

class EmptyStage : public Stage {
 public:
  BlockPtr Next() override { return nullptr; }
  bool done() const override { return true; }
};

// Whether the op is a batch, or one of the stateless transforms after one.
bool EndsInBatch(const Op* op) {
  while (op->traits().resume.stateless && !op->traits().sharding.is_shard &&
         op->traits().rows == RowMapping::kOneToOne)
    op = &op->input();
  return op->traits().resume.resizable;
}

class StreamsOp : public Op {
 public:
  explicit StreamsOp(const OpPtr& op) : Op(op->info(), op) {}

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override {
    if (!args.state.Has(kStreamsKey)) return OpenInputAsOwn(args);
    const bool endless = args.order.passes == kEndless;
    if (args.state.Has(kFrontierKey)) {
      // The batch drains the streams itself, so that it stays full.
      if (EndsInBatch(&input())) return OpenInputAsOwn(args);
      const CycleOp* cycle = input().cycle(endless);
      if (cycle == nullptr) FailState("its streams are of an endless pipeline");
      return std::make_unique<TakeOverStage>(input(), *cycle, args);
    }
    const std::vector<const Op*> ops = input().Lineage();
    const auto may_never_end = [](const Op* op) {
      return op->Length() == kEndless ||
             (op->inputs().empty() && !op->traits().sharding.supported);
    };
    const std::vector<StageState>& old = args.state.inputs;
    const bool in_turn = std::any_of(ops.begin(), ops.end(), may_never_end) ||
                         (endless && input().traits().passes.continuous &&
                          !std::all_of(old.begin(), old.end(), HasVersion1));
    return std::make_unique<StreamsStage>(
        kStreamsKey, input(), DecodeStreams(kStreamsKey, args.state, 0),
        in_turn ? StreamOrder::kInTurn : StreamOrder::kOneAfterAnother, args);
  }

  std::string Arguments() const override { return ""; }
};

}  // namespace

StageState EncodeStreams(const char* key,
                         const std::vector<OldStream>& streams) {
  StageState state;
  std::vector<int64_t>& numbers = state.values[key];
  for (const OldStream& stream : streams) {
    numbers.insert(numbers.end(),
                   {stream.round, stream.shard.rank, stream.shard.world,
                    stream.slice.from, stream.slice.to, stream.passed});
    numbers.insert(numbers.end(), stream.frontier.begin(),
                   stream.frontier.end());
    state.inputs.push_back(stream.position.Save());
  }
  return state;
}

std::vector<OldStream> DecodeStreams(const char* key, const StageState& state,
                                     size_t width) {
  const size_t each = kStreamNumbers + width;
  const std::vector<int64_t>& numbers =
      state.Counts(key, state.inputs.size() * each);
  std::vector<OldStream> streams;
  for (size_t i = 0; i < state.inputs.size(); ++i) {
    const int64_t* n = &numbers[i * each];
    if (n[1] >= n[2] || n[2] > INT32_MAX || n[3] >= n[4] ||
        n[4] > StreamSlice::kWhole) {
      FailState("a stream of another rank is impossible");
    }
    streams.push_back({n[0],
                       {n[1], n[2]},
                       {static_cast<int32_t>(n[3]), static_cast<int32_t>(n[4])},
                       n[5],
                       Position::Of(state.inputs[i]),
                       Frontier(n + kStreamNumbers, n + each)});
  }
  return streams;
}

bool SharesStreams(const StageState& position, const char* key) {
  if (!position.Has(key)) return false;
  const size_t width =
      position.Has(kFrontierKey) ? position.List(kFrontierKey).size() : 0;
  return std::ranges::any_of(
      DecodeStreams(key, position, width),
      [](const OldStream& stream) { return !stream.slice.whole(); });
}

std::unique_ptr<Stage> OpenStreams(const char* key, const Op& op,
                                   std::vector<OldStream> streams,
                                   const OpenArgs& args) {
  return std::make_unique<StreamsStage>(key, op, std::move(streams),
                                        StreamOrder::kOneAfterAnother, args);
}

std::unique_ptr<Stage> OpenDrained(const OpenArgs& args) {
  *args.resume.drain = args.state.Own();
  return std::make_unique<EmptyStage>();
}

OpPtr WithStreams(OpPtr op) { return std::make_shared<const StreamsOp>(op); }

}  // namespace pipeline::internal
