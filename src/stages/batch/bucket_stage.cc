// Sorts rows into buckets by length, and batches each bucket when it is full.
//
// A bucket holds all the rows of its lengths since its oldest one. So the state
// is the input's position before the oldest row of all, and how far from there
// each bucket starts: restoring reads that stretch again.

#include <algorithm>
#include <cmath>
#include <utility>

#include "src/base/fail.h"
#include "src/engine/resume/held_rows.h"
#include "src/stages/batch/bucket.h"
#include "src/stages/batch/collate_groups.h"
#include "src/stages/batch/serial_regroup.h"

namespace pipeline::internal {

class BucketStage : public SerialRegroupStage {
 public:
  BucketStage(const BucketOp& op, const OpenArgs& args)
      : SerialRegroupStage(op, args, op.deferred().input(),
                           args.ForRereading(args.state.Count("seen"))),
        op_(&op),
        cycle_(CycleBehind(op.input(), args)),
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
  static constexpr size_t kPrefetchRows = 48;

  struct Bucket {
    std::vector<RowRef> rows;
    std::vector<BlockPtr> blocks;
    const Block* latest = nullptr;  // The last of those.
    int64_t room = 0;               // For more rows, once it has one.
    int64_t start = 0;              // How many rows were seen before its first.
    Position before;                // The input's position at that point.
    AddressHash hash;
    size_t bytes = 0;
  };
  // A restored state. It counts rows from the oldest one that waits.
  struct Saved {
    int64_t seen;
    int64_t hash;
    std::vector<int64_t> starts;  // `seen` for an empty bucket.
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
    return !saved_ && !error_ && oldest_ == nullptr && input().done();
  }

  // Reads again what the restored state had seen. True when that is done.
  bool Refill() {
    while (seen_ < saved_->seen) {
      Bucket* bucket = Peek();
      if (bucket == nullptr) {
        if (!error_ && input().done()) FailOtherRecords();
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
      if (bucket == nullptr)
        return error_ || input().done() ? First() : nullptr;
      Add(*bucket);
      Advance();
      if (!IsFull(*bucket)) bucket = AddOrdinaryRows();
      if (bucket != nullptr) return bucket;
    }
    return oldest_;
  }

  // Peek(), Add() and Advance() in one tight loop, for the rest of the block's
  // good rows, since only one task plans at a time. It stops at a row that
  // needs more, or when a bucket is overdue. Returns a bucket that has become
  // full, or null.
  Bucket* AddOrdinaryRows() {
    if (!input().block() || by_length_.empty()) return nullptr;
    const Block& block = *input().block();
    const size_t begin = input().row();
    const size_t row_bytes = block.bytes() / block.rows();
    const size_t limit = context().budget().explicit_limit().value_or(SIZE_MAX);
    const size_t end =
        begin + std::min<size_t>({input().good(),
                                  static_cast<size_t>(op_->max_wait_ -
                                                      (seen_ - oldest_->start)),
                                  (limit - bytes_) / row_bytes});
    if (begin == end) return nullptr;
    if (!std::exchange(has_lengths_, true))
      layout_->GetLengths(block, lengths_);
    // In locals, since the compiler must assume that any store changes members.
    const Address* addresses = block.addresses.data();
    const int64_t* lengths = lengths_.data();
    Bucket* const* by_length = by_length_.data();
    const int64_t longest = std::ssize(by_length_) - 1;
    Bucket* full = nullptr;
    size_t row = begin;
    while (row < end) {
      __builtin_prefetch(addresses + std::min(row + kPrefetchRows, end - 1));
      Bucket* bucket = by_length[std::min(lengths[row], longest)];
      if (bucket == nullptr) break;
      if (bucket->latest != &block) [[unlikely]] {
        if (bucket->rows.empty()) break;
        bucket->blocks.push_back(input().block());
        bucket->latest = &block;
      }
      bucket->rows.push_back({&block, row});
      bucket->hash.Add(addresses[row++]);
      bucket->bytes += row_bytes;
      if (--bucket->room == 0) {
        full = bucket;
        break;
      }
    }
    bytes_ += (row - begin) * row_bytes;
    Advance(row - begin);
    return full;
  }

  // The bucket of the next row. Null if there is none yet, or an error.
  Bucket* Peek() {
    if (error_ || !input().Ready()) return nullptr;
    const RowRef row = {input().block().get(), input().row()};
    if (!row.block->faults.empty() && input().good() == 0) {
      if (!IsFatal(input().fault())) return &buckets_.back();
      error_ = ErrorAt(row);
      return nullptr;
    }
    if (!scalar_) Prepare(row.block->schema);
    const double length = scalar_->empty()
                              ? static_cast<double>(layout_->Length(row))
                              : scalar_->Of(*row.block, row.row);
    // A manifest may give -1 for a duration that is not known.
    if (std::isnan(length) ||
        (length < 0 && !boundaries_.empty() && boundaries_[0] > 0)) {
      error_ = Refuse(row, fmt::format("The record's {}, which fits no bucket. "
                                       "filter_length drops such records.",
                                       scalar_->Describe(length)));
      return nullptr;
    }
    size_t index = 0;  // Without a branch, which would seldom be predicted.
    for (const double boundary : boundaries_) index += boundary <= length;
    if (index == boundaries_.size() && op_->pad_to_boundary_) {
      error_ = Refuse(
          row, fmt::format("The record's length is {}, but pad_to_boundary "
                           "needs it to be below the last boundary, {}. Add a "
                           "boundary, or use truncate or filter_length.",
                           static_cast<int64_t>(length),
                           static_cast<int64_t>(boundaries_.back())));
      return nullptr;
    }
    return &buckets_[index];
  }

  void Prepare(const SchemaPtr& schema) {
    scalar_ = op_->keys_.For(schema);
    if (op_->layouts_) layout_ = op_->layouts_->For(schema);
    for (const LengthLimit& boundary : op_->boundaries_)
      boundaries_.push_back(scalar_->Rounded(boundary.value()));
    // Beyond this length, rows are so large that their number is no burden.
    constexpr double kMaxTabulated = 1 << 16;
    if (!scalar_->empty() || boundaries_.empty() ||
        boundaries_.back() > kMaxTabulated)
      return;
    by_length_.resize(static_cast<size_t>(std::max(boundaries_.back(), 0.0)) +
                      1);
    size_t index = 0;
    for (size_t length = 0; length < by_length_.size(); ++length) {
      while (index < boundaries_.size() &&
             boundaries_[index] <= static_cast<double>(length))
        ++index;
      by_length_[length] = &buckets_[index];
    }
    if (op_->pad_to_boundary_) by_length_.back() = nullptr;
  }

  // Adds the next row.
  void Add(Bucket& bucket) {
    const BlockPtr& block = input().block();
    if (bucket.rows.empty()) {
      bucket.room = op_->sizes_[Index(bucket)];
      bucket.start = seen_;
      bucket.before = input().position();
      if (oldest_ == nullptr) oldest_ = &bucket;
    }
    if (std::exchange(bucket.latest, block.get()) != block.get())
      bucket.blocks.push_back(block);
    bucket.rows.push_back({block.get(), input().row()});
    bucket.hash.Add(bucket.rows.back().address());
    --bucket.room;
    const size_t bytes = block->bytes() / block->rows();
    bucket.bytes += bytes;
    bytes_ += bytes;
    const std::optional<size_t> limit = context().budget().explicit_limit();
    if (limit && bytes_ > *limit) {
      Fail(Code::kResourceExhausted,
           "The records that wait in buckets need more than the Loader's "
           "memory of {} bytes. Give it more, or smaller sizes or max_wait.",
           *limit);
    }
  }

  void Advance(size_t rows = 1) {
    input().Advance(rows);
    seen_ += static_cast<int64_t>(rows);
    if (!input().block()) has_lengths_ = false;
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
    bucket.blocks.reserve(taken.blocks.size());
    const BatchFrame frame = op_->FrameOf(index);
    return [this, layout = layout_, taken = std::move(taken), frame,
            cursor = CursorHere()] {
      Block batch = only_groups() ? MarkedGroup(taken.rows, frame.size)
                                  : layout->Gather(taken.rows, frame, *op_,
                                                   context(), epoch());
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
         before = oldest_ != nullptr ? oldest_->before : input().position(),
         cycle = cycle_,
         after = cycle_ != nullptr ? input().position() : Position()](size_t) {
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
  std::shared_ptr<const ScalarKey> scalar_;
  std::shared_ptr<const BatchLayout> layout_;
  std::vector<double> boundaries_;
  std::vector<Bucket> buckets_;
  // The bucket for each length up to the last boundary, or null if that length
  // is refused. It may be empty.
  std::vector<Bucket*> by_length_;
  bool has_lengths_ = false;  // Whether `lengths_` are of the input's block.
  std::vector<int64_t> lengths_;
  Bucket* oldest_ = nullptr;  // Null if all are empty.
  int64_t seen_ = 0;
  size_t bytes_ = 0;
  std::optional<Saved> saved_;
  std::exception_ptr error_;  // It is given after the rows that wait.
};

std::unique_ptr<Stage> BucketOp::OpenBuckets(const OpenArgs& args) const {
  return std::make_unique<BucketStage>(*this, args);
}

}  // namespace pipeline::internal
