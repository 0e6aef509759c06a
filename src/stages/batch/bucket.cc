// Sorts rows into buckets by length, and batches each bucket when it is full.
//
// A bucket holds all the rows of its lengths since its oldest one. So the state
// is the input's position before the oldest row of all, and how far from there
// each bucket starts: restoring reads that stretch again.

#include <algorithm>
#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/engine/resume/held_rows.h"
#include "src/stages/batch/batch_layout.h"

namespace pipeline {
namespace internal {
namespace {

// These two decide the order, and so belong to the state format.
constexpr int64_t kMinDefaultWait = 10'000;
constexpr int64_t kDefaultWaitPerRow = 8;

using Numbers = std::vector<int64_t>;

// The size of every bucket that can fill, or -1 if they differ.
int64_t CheckBuckets(const Numbers& boundaries, const Numbers& sizes,
                     bool pad_to_boundary) {
  if (!std::is_sorted(boundaries.begin(), boundaries.end()) ||
      (!boundaries.empty() &&
       (boundaries.front() < 1 || boundaries.back() > INT32_MAX))) {
    FailArgument("The boundaries are {}, but must rise, from 1 to at most {}.",
                 ShapeString(boundaries), INT32_MAX);
  }
  if (sizes.size() != boundaries.size() + 1) {
    FailArgument("{} boundaries make {} buckets, but there are {} sizes.",
                 boundaries.size(), boundaries.size() + 1, sizes.size());
  }
  if (pad_to_boundary && boundaries.empty()) {
    FailArgument("pad_to_boundary needs at least one boundary.");
  }
  for (const int64_t size : sizes) CheckPositive("A batch's size", size);
  const bool same =
      std::all_of(sizes.begin(), sizes.end() - (pad_to_boundary ? 1 : 0),
                  [&](int64_t size) { return size == sizes[0]; });
  return same ? sizes[0] : -1;
}

int64_t MaxWait(const Numbers& sizes, const BucketOptions& options) {
  if (!options.max_wait) {
    int64_t rows = 0;
    for (const int64_t size : sizes) rows += std::min<int64_t>(size, INT32_MAX);
    return std::max(kMinDefaultWait, kDefaultWaitPerRow * rows);
  }
  CheckPositive("max_wait", *options.max_wait);
  return *options.max_wait;
}

class BucketStage;

class BucketOp : public RegroupOp {
 public:
  BucketOp(OpInfo info, OpPtr input, const std::vector<std::string>& fields,
           const Numbers& boundaries, const Numbers& sizes,
           const BucketOptions& options)
      : RegroupOp(std::move(info), std::move(input), RowMapping::kBatches),
        size_(CheckBuckets(boundaries, sizes, options.pad_to_boundary)),
        boundaries_(boundaries),
        sizes_(sizes),
        max_wait_(MaxWait(sizes, options)),
        pad_to_boundary_(options.pad_to_boundary),
        drop_remainder_(options.batch.drop_remainder),
        arguments_(fmt::format(
            "{}, boundaries={}, sizes={}, max_wait={}{}{}{}",
            BatchLayout::DescribeFields(fields), ShapeString(boundaries),
            ShapeString(sizes), max_wait_,
            pad_to_boundary_ ? ", pad_to_boundary" : "",
            BatchLayout::Describe(options.batch), DescribeAxis(options.axis))),
        layouts_(BatchLayout::For(
            this->input(), {options.batch, size_, fields, options.axis})) {
    if (layouts_.known() != nullptr) SetSchema(layouts_.known()->schema());
    BatchLayout::UpdateRoles(this->input(), options.batch, ChangeRoles());
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::string Arguments() const override { return arguments_; }
  Upgrade SinceVersion1() const override {
    return {.options = {"pad", "axis"}};
  }

 private:
  friend class BucketStage;

  BatchFrame FrameOf(size_t bucket) const {
    BatchFrame frame = {static_cast<size_t>(sizes_[bucket])};
    if (pad_to_boundary_) frame.length = boundaries_[bucket] - 1;
    return frame;
  }

  int64_t size_;
  Numbers boundaries_;
  Numbers sizes_;
  int64_t max_wait_;
  bool pad_to_boundary_;
  bool drop_remainder_;
  std::string arguments_;
  PerSchema<BatchLayout> layouts_;
};

class BucketStage : public RegroupStage {
 public:
  BucketStage(const BucketOp& op, const OpenArgs& args)
      : RegroupStage(op, args),
        op_(&op),
        cycle_(CycleBehind(op.input(), args)),
        input_(op.deferred().input(),
               args.ForRereading(args.state.Count("seen"))),
        buckets_(op.sizes_.size()) {
    if (args.state.empty()) return;
    saved_ = {args.state.Number("seen", op.max_wait_),
              args.state.Number("hash", AddressHash::kMaxSaved),
              args.state.List("starts")};
    const auto possible = [&](int64_t start) {
      return start >= 0 && start <= saved_->seen;
    };
    if (saved_->starts.size() != buckets_.size() ||
        !std::all_of(saved_->starts.begin(), saved_->starts.end(), possible)) {
      FailState("the buckets' starts are impossible");
    }
  }

 private:
  struct Bucket {
    std::vector<RowRef> rows;
    std::vector<BlockPtr> blocks;
    int64_t start = 0;  // How many rows were seen before its first.
    Position before;    // The input's position at that point.
    AddressHash hash;
    size_t bytes = 0;
  };
  // A restored state. It counts rows from the oldest one that waits.
  struct Saved {
    int64_t seen;
    int64_t hash;
    Numbers starts;  // `seen` for an empty bucket.
  };

  Task Plan() override {
    if (saved_ && !Refill()) return error_ ? EndWith(error_) : nullptr;
    while (!context().stopped()) {
      Bucket* bucket = NextToLeave();
      if (bucket == nullptr) return error_ ? EndWith(error_) : nullptr;
      if (Task task = Empty(*bucket)) return task;
    }
    return nullptr;
  }

  bool planned_all() const override {
    return !saved_ && !error_ && oldest_ == nullptr && input_.done();
  }

  // Reads again what the restored state had seen. True when that is done.
  bool Refill() {
    while (seen_ < saved_->seen) {
      Bucket* bucket = Peek();
      if (bucket == nullptr) {
        if (!error_ && input_.done()) FailOtherRecords();
        return false;
      }
      if (seen_ >= saved_->starts[Index(*bucket)]) Add(*bucket);
      if (IsFull(*bucket)) FailOtherRecords();
      Advance();
    }
    if (HashOfWaiting() != saved_->hash) FailOtherRecords();
    saved_.reset();
    return true;
  }

  // Reads until a bucket is full or overdue. At the end, any that has rows.
  Bucket* NextToLeave() {
    while (oldest_ == nullptr || seen_ - oldest_->start < op_->max_wait_) {
      Bucket* bucket = Peek();
      if (bucket == nullptr) return error_ || input_.done() ? First() : nullptr;
      Add(*bucket);
      Advance();
      if (IsFull(*bucket)) return bucket;
    }
    return oldest_;
  }

  // The bucket of the next row. Null if there is none yet, or an error.
  Bucket* Peek() {
    if (error_ || !input_.Ready()) return nullptr;
    const RowRef row = {input_.block().get(), input_.row()};
    if (!row.block->faults.empty() && input_.good() == 0) {
      error_ = ErrorAt(row);
      return nullptr;
    }
    if (!layout_) layout_ = op_->layouts_.For(row.block->schema);
    const int64_t length = layout_->Length(row);
    const Numbers& boundaries = op_->boundaries_;
    size_t index = 0;  // Without a branch, which would seldom be predicted.
    for (const int64_t boundary : boundaries) index += boundary <= length;
    if (index == boundaries.size() && op_->pad_to_boundary_) {
      error_ = Refuse(
          row, fmt::format("The record's length is {}, but pad_to_boundary "
                           "needs it to be below the last boundary, {}. Add a "
                           "boundary, or use truncate or filter_length.",
                           length, boundaries.back()));
      return nullptr;
    }
    return &buckets_[index];
  }

  // Adds the next row.
  void Add(Bucket& bucket) {
    const BlockPtr& block = input_.block();
    if (bucket.rows.empty()) {
      bucket.start = seen_;
      bucket.before = input_.position();
      if (oldest_ == nullptr) oldest_ = &bucket;
    }
    if (bucket.blocks.empty() || bucket.blocks.back() != block) {
      bucket.blocks.push_back(block);
    }
    bucket.rows.push_back({block.get(), input_.row()});
    bucket.hash.Add(bucket.rows.back().address());
    if (const auto limit = context().budget().explicit_limit()) {
      const size_t bytes = block->bytes() / block->rows();
      bucket.bytes += bytes;
      bytes_ += bytes;
      if (bytes_ > *limit) {
        Fail(Code::kResourceExhausted,
             "The records that wait in buckets need more than the Loader's "
             "memory of {} bytes. Give it more, or smaller sizes or max_wait.",
             *limit);
      }
    }
  }

  void Advance() {
    input_.Advance(1);
    ++seen_;
  }

  // The task that batches its rows, or none if they are dropped.
  Task Empty(Bucket& bucket) {
    const size_t index = Index(bucket);
    const bool drop = op_->drop_remainder_ && !IsFull(bucket);
    Bucket taken = std::exchange(bucket, {});
    bytes_ -= taken.bytes;
    oldest_ = nullptr;
    for (Bucket& other : buckets_) {
      if (other.rows.empty()) continue;
      if (oldest_ == nullptr || other.start < oldest_->start) oldest_ = &other;
    }
    if (drop) {
      if (!error_) CountDropped(taken.rows.size());
      return nullptr;
    }
    bucket.rows.reserve(taken.rows.size());
    const BatchFrame frame = op_->FrameOf(index);
    return [this, layout = layout_, taken = std::move(taken), frame,
            cursor = CursorHere()] {
      Block batch = layout->Gather(taken.rows, frame, *op_, context(), epoch());
      batch.cursor = cursor;
      return batch;
    };
  }

  std::shared_ptr<const Cursor> CursorHere() const {
    const int64_t base = oldest_ != nullptr ? oldest_->start : seen_;
    Saved saved = {seen_ - base, HashOfWaiting(), {}};
    saved.starts.reserve(buckets_.size());
    for (const Bucket& bucket : buckets_) {
      saved.starts.push_back((bucket.rows.empty() ? seen_ : bucket.start) -
                             base);
    }
    return MakeCursor(
        [saved = std::move(saved),
         before = oldest_ != nullptr ? oldest_->before : input_.position(),
         cycle = cycle_,
         after = cycle_ != nullptr ? input_.position() : Position()](size_t) {
          StageState state = {{{"seen", {saved.seen}},
                               {"hash", {saved.hash}},
                               {"starts", saved.starts}},
                              {before.Save()}};
          if (cycle != nullptr) NoteHeldRows(*cycle, after.Save(), state);
          return state;
        });
  }

  int64_t HashOfWaiting() const {
    uint64_t hash = 0;
    for (const Bucket& bucket : buckets_) {
      hash = Hash({hash, bucket.hash.bits()});
    }
    return static_cast<int64_t>(hash & AddressHash::kMaxSaved);
  }

  Bucket* First() {
    for (Bucket& bucket : buckets_) {
      if (!bucket.rows.empty()) return &bucket;
    }
    return nullptr;
  }
  size_t Index(const Bucket& bucket) const { return &bucket - buckets_.data(); }
  bool IsFull(const Bucket& bucket) const {
    return std::ssize(bucket.rows) == op_->sizes_[Index(bucket)];
  }

  const BucketOp* op_;
  const CycleOp* cycle_;
  RowFeed input_;
  std::shared_ptr<const BatchLayout> layout_;
  std::vector<Bucket> buckets_;
  Bucket* oldest_ = nullptr;  // Null if all are empty.
  int64_t seen_ = 0;
  size_t bytes_ = 0;  // Counted only under an explicit limit.
  std::optional<Saved> saved_;
  std::exception_ptr error_;  // It is given after the rows that wait.
};

std::unique_ptr<Stage> BucketOp::Open(const OpenArgs& args) const {
  if (args.downstream.padding_only != nullptr) {
    const auto frame_for = [this](int64_t length) {
      return FrameOf(
          std::upper_bound(boundaries_.begin(),
                           boundaries_.end() - (pad_to_boundary_ ? 1 : 0),
                           length) -
          boundaries_.begin());
    };
    return OpenPaddingBatch(*this, layouts_, frame_for, args);
  }
  return std::make_unique<BucketStage>(*this, args);
}

const Factory kBucketFactory("bucket", [](CallReader& call) {
  BucketOptions options = {.batch = ReadBatchOptions(call)};
  call.Read("pad_to_boundary", options.pad_to_boundary);
  call.Read("max_wait", options.max_wait);
  call.Read("axis", options.axis);
  return call.input().Bucket(call.Get<std::vector<std::string>>("fields"),
                             call.Get<std::vector<int64_t>>("boundaries"),
                             call.Get<std::vector<int64_t>>("sizes"), options,
                             call.at());
});

}  // namespace
}  // namespace internal

Dataset Dataset::Bucket(const std::vector<std::string>& fields,
                        const std::vector<int64_t>& boundaries,
                        const std::vector<int64_t>& sizes,
                        const BucketOptions& options,
                        const Location& at) const {
  return internal::MakeDataset<internal::BucketOp>("Bucket", at, op_, fields,
                                                   boundaries, sizes, options);
}

}  // namespace pipeline
