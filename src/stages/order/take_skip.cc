// Take and Skip, which give the rows in a range of indices.
//
// Under a shuffle they must keep the same rows in every epoch, yet let the
// sources change their order. So they first read in order, to find the last
// record of the range in each source. After that they keep or drop each row by
// its address.

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/base/system/process.h"
#include "src/data/row_selection.h"
#include "src/engine/reorder/deferred_ops.h"
#include "src/engine/row_feed.h"

namespace pipeline {
namespace internal {
namespace {

// The first `count` rows of an input, when it is read in order.
struct Head {
  SourcePlaces last;
  int64_t records = 0;  // Its rows, less the tombstones.

  bool Has(const Address& address) const {
    const auto found = last.find(address.origin);
    return found != last.end() &&
           FilePlace(address.file, address.offset) <= found->second;
  }
};
using HeadPtr = std::shared_ptr<const Head>;

class RangeOp : public Op {
 public:
  RangeOp(OpInfo info, OpPtr input, int64_t count,
          std::optional<SkipOptions> skip)
      : Op(std::move(info), std::move(input)),
        begin_(skip ? count : 0),
        end_(skip ? kEndless : count),
        count_(count),
        holds_out_(skip && count > 0 && !skip->allow_shuffled) {
    CheckNotNegative("The count", count);
    ChangeTraits().rows = RowMapping::kForwards;
    ChangeTraits().passes = {};
    const Op* random =
        FindInLineage([](const OpTraits& op) { return op.order.reorders; });
    if (holds_out_ && random != nullptr) {
      FailArgument(
          "After {}, skip leaves out other records in every epoch, so they are "
          "not held out. Use split for parts that stay disjoint. If any "
          "records will do, give allow_shuffled=True.",
          random->info().label());
    }
    for (const Op* op : this->input().Lineage()) {
      const auto* origin = dynamic_cast<const Origin*>(op);
      if (origin != nullptr) sources_.push_back(origin);
      const OpTraits& traits = op->traits();
      // A shuffle would not get past these in any case.
      if (traits.order.reorders || traits.collates() ||
          (op->inputs().empty() && !traits.sharding.supported))
        can_shuffle_ = false;
      if (!traits.order.keeps_addresses_distinct || traits.regroups() ||
          traits.rows == RowMapping::kOneToMany)
        obstacle_ = op;
    }
  }

  void PrepareForShuffle() const override {
    if (!holds_out_ || !can_shuffle_ || obstacle_ == nullptr) return;
    FailArgument(
        "{} stops this shuffle from changing the order of the sources, since "
        "after {} it would then skip other records in every epoch. Put it "
        "before that stage, or use split to hold records out. To accept an "
        "order that changes only within the window, give it "
        "allow_shuffled=True.",
        info().label(), obstacle_->info().label());
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::string Arguments() const override { return std::to_string(count_); }

  std::optional<int64_t> LengthFor(ShardSpec rank) const override {
    return RowsOf(end_ == 0 ? 0 : input().LengthFor(rank));
  }
  std::optional<int64_t> EstimateLength() const override {
    const std::optional<int64_t> rows = input().EstimateLength();
    return RowsOf(skips() ? rows : rows.value_or(end_));
  }

  bool skips() const { return end_ == kEndless && begin_ == count_; }
  int64_t begin() const { return begin_; }
  int64_t end() const { return end_; }
  int64_t count() const { return count_; }
  const std::vector<const Origin*>& sources() const { return sources_; }
  bool puts_back_rest() const { return reads_queue_ && !skips(); }

  // The head is the same in every pass. Null until a pass has found it.
  HeadPtr KnownHead(ShardSpec shard) const {
    const std::lock_guard lock(ProcessMutex());
    return heads_[{shard.rank, shard.world}];
  }
  void NoteHead(ShardSpec shard, HeadPtr head) const {
    const std::lock_guard lock(ProcessMutex());
    heads_[{shard.rank, shard.world}] = std::move(head);
  }

 private:
  std::optional<int64_t> RowsOf(std::optional<int64_t> rows) const {
    if (!rows || std::min(*rows, end_) == kEndless) return rows;
    return std::max<int64_t>(std::min(*rows, end_) - begin_, 0);
  }

  int64_t begin_;
  int64_t end_;
  int64_t count_;
  bool holds_out_;
  std::vector<const Origin*> sources_;
  bool reads_queue_ = FindQueue() != nullptr;
  bool can_shuffle_ = true;
  const Op* obstacle_ = nullptr;  // Keeps addresses from identifying rows.
  mutable std::map<std::pair<int64_t, int64_t>, HeadPtr> heads_;
};

class RangeStage : public Stage {
 public:
  RangeStage(const RangeOp& op, const OpenArgs& args)
      : op_(&op),
        undelivered_(&args.context.undelivered()),
        scope_(op.puts_back_rest() ? std::make_shared<TakeScope>(
                                         TakeScope{args.downstream.take_scope})
                                   : args.downstream.take_scope),
        skips_errors_(args.downstream.skips_errors),
        passed_(args.state.Count("rows", std::min(op.end(), INT64_MAX / 2))),
        input_(op.input(), ArgsForInput(args)) {}

  BlockPtr Next() override {
    if (passed_ == op_->end() || !input_.Ready()) return nullptr;
    const bool skipping = passed_ < op_->begin();
    const size_t count =
        std::min<size_t>(std::max<size_t>(input_.good(), 1),
                         (skipping ? op_->begin() : op_->end()) - passed_);
    const bool fatal =
        input_.good() == 0 && input_.fault().IsFatal(skips_errors_);
    auto block = std::make_shared<Block>(NoFields());
    if (!skipping || fatal) {
      *block = Slice(*input_.block(), input_.row(), input_.row() + count);
      block->cursor = CountingCursor(block->cursor, "rows", passed_ + 1, 1);
    }
    input_.Advance(count);
    passed_ += static_cast<int64_t>(count);
    if (op_->puts_back_rest()) PutBackRest(*block);
    return block;
  }

  bool done() const override { return passed_ == op_->end() || input_.done(); }

 private:
  OpenArgs ArgsForInput(const OpenArgs& own) const {
    OpenArgs args = own.WithoutShuffle(own.state.Input());
    args.order.passes = 1;
    args.downstream.take_scope = scope_;
    return args;
  }

  // Puts the records that were read beyond the range back into their queues.
  void PutBackRest(const Block& given) {
    for (const Address& row : given.addresses)
      undelivered_->NotePassed(*scope_, row);
    if (passed_ == op_->end())
      undelivered_->PutBackRest(*scope_, input_.position().Save());
  }

  const RangeOp* op_;
  UndeliveredRecords* undelivered_;
  TakeScopePtr scope_;
  bool skips_errors_;
  int64_t passed_;
  RowFeed input_;
};

class ShuffledRangeStage : public Stage {
 public:
  // Two numbers for each source: the head's last file plus one (0 for none) and
  // its last offset. Then the head's number of records.
  static constexpr const char* kHeadKey = "head";

  ShuffledRangeStage(const RangeOp& op, const OpenArgs& args)
      : op_(&op),
        args_(args.ForLater()),
        shard_(args.ShardGivenBy(op)),
        head_(args.state.empty() ? op.KnownHead(shard_)
                                 : SavedHead(args.state)),
        kept_(args.state.Count("kept")) {
    args_.order.passes = 1;
    args_.order.repetition = 0;  // Or ranks would get other records.
    if (head_) {
      OpenShuffled(args.state.Input());
      return;
    }
    // Read the same way in every epoch, so it does not matter which finds the
    // head.
    OpenArgs in_order = args_.WithoutShuffle(args_.state);
    in_order.order.epoch = 0;
    in_order.order.branch = 0;
    in_order.downstream.hook = nullptr;
    in_order.downstream.dry_run = true;
    const Op* rows = &op.input();
    while (rows->traits().rows == RowMapping::kOneToOne) rows = &rows->input();
    input_.emplace(*rows, in_order);
  }

  BlockPtr Next() override {
    if (!head_) return FindHead();
    if (done() || !input_->Ready()) return nullptr;
    auto block = std::make_shared<Block>(*input_->block());
    input_->Advance(block->rows());
    std::vector<uint32_t> rows;
    std::vector<int64_t> counts;  // Of the records kept, after each.
    for (uint32_t row = 0; row < block->rows() && !Complete(); ++row) {
      const Fault* fault = block->FaultAt(row);
      const bool good = fault == nullptr;
      if (head_->Has(block->addresses[row]) == op_->skips() &&
          (good || !fault->IsFatal(args_.downstream.skips_errors)))
        continue;
      rows.push_back(row);
      counts.push_back(kept_ += good ? 1 : 0);
    }
    KeepRows(*block, std::move(rows), args_.context.pool());
    block->cursor = MakeCursor([cursor = block->cursor, head = numbers_,
                                counts = std::move(counts)](size_t row) {
      return StageState{{{kHeadKey, *head}, {"kept", {counts[row]}}},
                        {Position{cursor, row}.Save()}};
    });
    return block;
  }

  bool done() const override { return head_ && (Complete() || input_->done()); }

 private:
  bool Complete() const { return !op_->skips() && kept_ >= head_->records; }

  HeadPtr SavedHead(const StageState& state) const {
    const std::vector<const Origin*>& sources = op_->sources();
    const std::vector<int64_t>& numbers =
        state.Counts(kHeadKey, 2 * sources.size() + 1);
    Head head = {.last = {}, .records = numbers.back()};
    for (size_t i = 0; i < sources.size(); ++i) {
      if (numbers[2 * i] == 0) continue;
      if (numbers[2 * i] > INT32_MAX) FailState("a position is in no file");
      head.last[sources[i]] = {numbers[2 * i] - 1, numbers[2 * i + 1]};
    }
    return std::make_shared<const Head>(std::move(head));
  }

  BlockPtr FindHead() {
    for (; passed_ < op_->count() && input_->Ready(); ++passed_) {
      if (input_->good() > 0) {
        ++found_.records;
      } else if (input_->fault().IsFatal(args_.downstream.skips_errors)) {
        std::rethrow_exception(input_->fault().error);
      }
      const Address& address = input_->block()->addresses[input_->row()];
      found_.last[address.origin] = {address.file, address.offset};
      input_->Advance(1);
    }
    if (passed_ < op_->count() && !input_->done()) return nullptr;
    head_ = std::make_shared<const Head>(std::move(found_));
    op_->NoteHead(shard_, head_);
    OpenShuffled({});
    return std::make_shared<Block>(NoFields());
  }

  void OpenShuffled(const StageState& state) {
    std::vector<int64_t> numbers;
    for (const Origin* source : op_->sources()) {
      const auto last = head_->last.find(source);
      const bool any = last != head_->last.end();
      numbers.push_back(any ? last->second.first + 1 : 0);
      numbers.push_back(any ? last->second.second : 0);
    }
    numbers.push_back(head_->records);
    numbers_ = std::make_shared<const std::vector<int64_t>>(std::move(numbers));
    OpenArgs args = args_.WithState(state);
    ShuffleRequest shuffle = args.order.shuffle.value_or(ShuffleRequest());
    shuffle.keeps_assignment = shuffle.since_version2 = true;
    if (!op_->skips()) shuffle.last = &head_->last;
    args.order.shuffle = shuffle;
    input_.emplace(op_->input(), args);
  }

  const RangeOp* op_;
  OpenArgs args_;
  ShardSpec shard_;
  HeadPtr head_;
  // The head, as it is saved.
  std::shared_ptr<const std::vector<int64_t>> numbers_;
  int64_t kept_;
  Head found_;  // While the head is being found: its first `passed_` rows.
  int64_t passed_ = 0;
  std::optional<RowFeed> input_;
};

std::unique_ptr<Stage> RangeOp::Open(const OpenArgs& args) const {
  if (args.downstream.padding_only != nullptr) return OpenInputAsOwn(args);
  // A take that fits in one window is fully shuffled by that window.
  const bool shuffled = args.order.shuffle && can_shuffle_ &&
                        obstacle_ == nullptr &&
                        (skips() || count_ > args.order.shuffle->window) &&
                        args.resume.version1 == 0;
  if (shuffled) return std::make_unique<ShuffledRangeStage>(*this, args);
  return std::make_unique<RangeStage>(*this, args);
}

const Factory kTakeFactory("take", [](CallReader& call) {
  return call.input().Take(call.Get<int64_t>("n"), call.at());
});

const Factory kSkipFactory("skip", [](CallReader& call) {
  return call.input().Skip(call.Get<int64_t>("n"),
                           {call.Get<bool>("allow_shuffled")}, call.at());
});

}  // namespace
}  // namespace internal

Dataset Dataset::Take(int64_t n, const Location& at) const {
  return internal::MakeBeforeReads<internal::RangeOp>(
      "Take", at, op_, internal::Drops::kNothing, n, std::nullopt);
}

Dataset Dataset::Skip(int64_t n, const SkipOptions& options,
                      const Location& at) const {
  return internal::MakeBeforeReads<internal::RangeOp>(
      "Skip", at, op_, internal::Drops::kNothing, n, options);
}

}  // namespace pipeline
