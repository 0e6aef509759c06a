#include "src/runtime/streams.h"

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "src/core/fail.h"
#include "src/core/portion.h"
#include "src/runtime/row_feed.h"

namespace pipeline::internal {
namespace {

constexpr const char* kStreamsKey = "streams";

// What is left of one old rank's pass over the data, or a portion of that.
struct OldStream {
  static constexpr size_t kNumbers = 6;

  int64_t round = 0;
  Share share{};
  Portion portion{};
  int64_t passed = 0;  // Elements, since it was first dealt.
  Position position{};
};

StageState EncodeStreams(const std::vector<OldStream>& streams) {
  StageState state;
  std::vector<int64_t>& numbers = state.values[kStreamsKey];
  for (const OldStream& stream : streams) {
    numbers.insert(numbers.end(),
                   {stream.round, stream.share.rank, stream.share.world,
                    stream.portion.from, stream.portion.to, stream.passed});
    state.inputs.push_back(stream.position.Save());
  }
  return state;
}

std::vector<OldStream> DecodeStreams(const StageState& state) {
  const std::vector<int64_t>& numbers = state.List(kStreamsKey);
  if (numbers.size() != state.inputs.size() * OldStream::kNumbers) {
    FailState("the streams of other ranks do not match their positions");
  }
  std::vector<OldStream> streams;
  for (size_t i = 0; i < state.inputs.size(); ++i) {
    const int64_t* n = &numbers[i * OldStream::kNumbers];
    const auto is_count = [](int64_t number) {
      return number >= 0 && number < INT64_MAX / 2;
    };
    if (!std::all_of(n, n + OldStream::kNumbers, is_count) || n[1] >= n[2] ||
        n[2] > INT32_MAX || n[3] >= n[4] || n[4] > Portion::kWhole) {
      FailState("a stream of another rank is impossible");
    }
    streams.push_back({n[0],
                       {n[1], n[2]},
                       {static_cast<int32_t>(n[3]), static_cast<int32_t>(n[4])},
                       n[5],
                       Position::Of(state.inputs[i])});
  }
  return streams;
}

// With the streams' portions laid end to end, each rank takes an equal length.
void TakeShare(const std::vector<OldStream>& streams, Share share,
               std::vector<OldStream>& mine) {
  __int128_t total = 0;
  for (const OldStream& stream : streams) total += stream.portion.width();
  auto low = static_cast<int64_t>(total * share.rank / share.world);
  auto high = static_cast<int64_t>(total * (share.rank + 1) / share.world);
  for (OldStream stream : streams) {
    const int64_t width = stream.portion.width();
    const int64_t from = stream.portion.from + std::max<int64_t>(low, 0);
    const int64_t to = stream.portion.from + std::min(high, width);
    low -= width;
    high -= width;
    if (from >= to) continue;
    stream.portion = {static_cast<int32_t>(from), static_cast<int32_t>(to)};
    mine.push_back(std::move(stream));
  }
}

// Streams that end are read one after another, which takes no more memory than
// one. Any others take turns, with an element each.
class StreamsStage : public Stage {
 public:
  StreamsStage(const Op& op, bool in_turn, const OpenArgs& args)
      : op_(&op),
        context_(&args.context),
        in_turn_(in_turn),
        streams_(DecodeStreams(args.state)) {
    for (const OldStream& stream : streams_)
      Open(stream);  // Refuses damage now.
    feeds_.resize(streams_.size());
    const auto is_shared = [](const OldStream& stream) {
      return stream.portion.width() < Portion::kWhole / 2;
    };
    if (in_turn && !done() &&
        std::all_of(streams_.begin(), streams_.end(), is_shared)) {
      context_->warnings().Add(
          kStreamsKey,
          "The state is of fewer ranks, whose streams may never end, so this "
          "rank "
          "will go on making elements that it leaves to others. A Loader with "
          "steps, in place of repeat(), deals the data anew after one pass.");
    }
  }

  BlockPtr Next() override {
    if (done()) return nullptr;
    OldStream& stream = streams_.front();
    if (!feeds_.front()) feeds_.front() = Open(stream);
    RowFeed& feed = *feeds_.front();
    if (!feed.Ready()) return feed.done() ? Drop() : nullptr;

    size_t count = 0;
    const size_t most = in_turn_ ? 1 : feed.left();
    while (count < most &&
           (count >= feed.good() || stream.portion.Has(stream.passed + count)))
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
    if (in_turn_) {
      PassTurn(streams_);
      PassTurn(feeds_);
    }
    return block;
  }

  bool done() const override { return streams_.empty(); }

 private:
  template <typename T>
  static void PassTurn(std::vector<T>& items) {
    std::rotate(items.begin(), items.begin() + 1, items.end());
  }

  std::unique_ptr<RowFeed> Open(const OldStream& stream) const {
    const StageState state = stream.position.Save();
    return std::make_unique<RowFeed>(*op_, OpenArgs{.context = *context_,
                                                    .state = state,
                                                    .epoch = stream.round,
                                                    .acting_as = stream.share});
  }

  BlockPtr Drop() {
    skips_passed_ =
        std::max(skips_passed_, streams_.front().position.Save().SkipsPassed());
    streams_.erase(streams_.begin());
    feeds_.erase(feeds_.begin());
    return std::make_shared<Block>(NoFields());
  }

  std::shared_ptr<const Cursor> CursorFor(
      std::shared_ptr<const Cursor> rows) const {
    return MakeCursor([before = streams_, rows = std::move(rows),
                       in_turn = in_turn_, skips = skips_passed_](size_t row) {
      std::vector<OldStream> streams = before;
      streams.front().passed += static_cast<int64_t>(row) + 1;
      streams.front().position = {rows, row};
      if (in_turn) PassTurn(streams);
      StageState state = EncodeStreams(streams);
      state.skips_passed = skips;
      return state;
    });
  }

  const Op* op_;
  Context* context_;
  bool in_turn_;
  std::vector<OldStream> streams_;
  std::vector<std::unique_ptr<RowFeed>> feeds_;  // Null until it is read.
  size_t skips_passed_ = 0;
};

class StreamsOp : public Op {
 public:
  explicit StreamsOp(const OpPtr& op) : Op(op->info(), op) {}

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override {
    if (!HasStreams(args.state)) return OpenInputAsOwn(args);
    const std::vector<const Op*> ops = input().Lineage();
    const auto may_never_end = [](const Op* op) {
      return op->Length() == kEndless ||
             (op->inputs().empty() && !op->Divides());
    };
    return std::make_unique<StreamsStage>(
        input(), std::any_of(ops.begin(), ops.end(), may_never_end), args);
  }

  std::string Arguments() const override { return ""; }
};

// A state that needs no streams, if the ranks' positions merge.
std::optional<StageState> MergePositions(
    const Op& op, const std::vector<LoaderState>& states) {
  std::vector<StageState> positions;
  for (const LoaderState& state : states) {
    if (state.round != states[0].round || HasStreams(state.position))
      return std::nullopt;
    positions.push_back(state.position);
  }
  const auto is_start = [](const StageState& position) {
    return position.empty();
  };
  if (std::all_of(positions.begin(), positions.end(), is_start))
    return StageState();
  return op.Merge(positions);
}

}  // namespace

bool HasStreams(const StageState& position) {
  return position.values.contains(kStreamsKey);
}

OpPtr WithStreams(OpPtr op) { return std::make_shared<const StreamsOp>(op); }

LoaderState DealStreams(const Op& op, const std::vector<LoaderState>& states,
                        Share share) {
  const auto earlier = [](const LoaderState& a, const LoaderState& b) {
    return std::pair(a.epoch, a.step) < std::pair(b.epoch, b.step);
  };
  const LoaderState& slowest =
      *std::min_element(states.begin(), states.end(), earlier);
  LoaderState result = {
      .epoch = slowest.epoch, .round = slowest.round, .step = slowest.step};
  if (std::optional<StageState> merged = MergePositions(op, states)) {
    result.position = *std::move(merged);
    return result;
  }

  // A round that any old rank has begun must be finished as they dealt it.
  for (const LoaderState& state : states) {
    result.round =
        std::max(result.round, state.round - (state.position.empty() ? 1 : 0));
  }
  std::map<int64_t, std::vector<OldStream>> by_round;
  for (int64_t rank = 0; rank < std::ssize(states); ++rank) {
    const LoaderState& state = states[rank];
    constexpr int64_t kMostRoundsBehind = 10'000;
    if (result.round - state.round > kMostRoundsBehind)
      FailState("the ranks' states are of different runs");
    for (int64_t round = state.round; round <= result.round; ++round) {
      const StageState position =
          round == state.round ? state.position : StageState();
      if (!HasStreams(position)) {
        by_round[round].push_back({.round = round,
                                   .share = {rank, std::ssize(states)},
                                   .position = Position::Of(position)});
        continue;
      }
      for (const OldStream& stream : DecodeStreams(position)) {
        if (state.other_batch_size && !stream.portion.whole()) {
          Fail(Code::kFailedPrecondition,
               "The state's ranks are sharing out, batch by batch, what still "
               "other ranks left. Until that is finished, the size of a batch "
               "must stay as it was when the state was saved.");
        }
        by_round[stream.round].push_back(stream);
      }
    }
  }
  std::vector<OldStream> mine;
  for (const auto& [round, streams] : by_round) TakeShare(streams, share, mine);
  result.position = EncodeStreams(mine);
  return result;
}

}  // namespace pipeline::internal
