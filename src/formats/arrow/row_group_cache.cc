#include "src/formats/arrow/row_group_cache.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "src/base/fail.h"
#include "src/base/url.h"
#include "src/engine/lookahead.h"
#include "src/io/io_threads.h"

namespace pipeline::internal {
namespace {

constexpr size_t kRowGroupBlockBytes = size_t{1} << 20;

std::shared_ptr<Executor> SharedThreads(std::weak_ptr<Executor>& known,
                                        size_t count) {
  std::shared_ptr<Executor> threads = known.lock();
  // An executor counts the thread that calls it as one of its own.
  if (!threads) known = threads = ThreadExecutor(static_cast<int>(count) + 1);
  return threads;
}

bool IsDownloaded(const ArrowOp& op, const RowSpan& span) {
  return IsRemote(op.file(span.file).name);
}

std::shared_ptr<Executor> DecodersOf(const ArrowOp& op, const RowSpan& span,
                                     Context& context) {
  return IsDownloaded(op, span) ? RowGroupDecoders::ThreadsForUrls(context)
                                : RowGroupDecoders::Threads(context);
}

// A sample of few rows counts for less, since they may be far larger than the
// mean.
double WeightOfSample(int64_t rows) {
  constexpr double kFullWeightRows = 64;
  return std::min(static_cast<double>(rows) / kFullWeightRows, 1.0);
}

// How many of the `left` rows to give as one block. Their addresses and views
// should still be in the cache when they are used.
size_t RowsToTake(size_t left, size_t wanted) {
  constexpr size_t kMaxRows = 2048;
  return std::min({left, wanted, kMaxRows});
}

// Decodes one span as its rows are taken, and so keeps the decoder open.
class StreamedRowGroup : public RowGroupCache {
 public:
  StreamedRowGroup(const RowGroupSizes& sizes, const RowSpan& span,
                   Context& context, const Budget& budget, uint32_t copy)
      : sizes_(sizes),
        context_(&context),
        decoders_(context.Shared<RowGroupDecoders>()),
        unread_(span),
        reader_(sizes.op(), span, context, copy),
        span_(span),
        lookahead_(context, budget, Budget::Use::kReads,
                   DecodersOf(sizes.op(), span, context)) {}

  std::shared_ptr<Block> Take(int64_t row, int64_t max_rows) override {
    if (!block_) block_ = lookahead_.Pop();
    if (!block_) {
      awaited_ = true;
      return nullptr;
    }
    const int64_t first = block_->addresses[0].offset;
    if (row == first) {
      block_bytes_ = block_->bytes();
      if (!expansion_) {
        expansion_ =
            sizes_.ExpansionOf(span_, block_->columns, block_->rows()) *
            WeightOfSample(std::ssize(block_->addresses));
      }
    }
    const size_t begin = row - first;
    const size_t end = begin + RowsToTake(block_->rows() - begin, max_rows);
    auto rows = std::make_shared<Block>(Slice(*block_, begin, end));
    if (end == block_->rows()) block_ = nullptr;
    return rows;
  }

  void ReadAhead(size_t depth) override {
    if (lookahead_.busy() || unread_.rows() == 0 ||
        !lookahead_.HasRoom(depth, block_bytes_) ||
        !(awaited_ ||
          lookahead_.budget().HasRoom(Budget::Use::kReads, block_bytes_))) {
      return;
    }
    awaited_ = false;
    lookahead_.Launch(block_bytes_, [this, stop = context_->stop_token()] {
      const StopScope scope(stop);
      std::optional<RowGroupDecoders::Turn> turn;
      if (IsDownloaded(sizes_.op(), span_)) turn.emplace(*decoders_, *context_);
      const DecodedRows rows = reader_.Read(unread_.begin, unread_.end);
      unread_.begin += static_cast<int64_t>(rows.count);
      if (unread_.rows() == 0) reader_.Close();
      return rows.Take(sizes_.op().schema(), 0, rows.count);
    });
  }

  int64_t BytesNeeded(const RowGroupSizes& sizes) const override {
    const bool closed = !lookahead_.busy() && unread_.rows() == 0;
    return closed ? 0 : sizes.DecoderBytes(span_);
  }
  std::optional<double> expansion() const override { return expansion_; }

 private:
  RowGroupSizes sizes_;
  Context* context_;
  std::shared_ptr<RowGroupDecoders> decoders_;
  // These two belong to the running task, if there is one.
  RowSpan unread_;
  RowGroupReader reader_;

  RowSpan span_;
  Lookahead lookahead_;
  BlockPtr block_;  // Its rows are being taken.
  bool awaited_ = false;
  size_t block_bytes_ = kRowGroupBlockBytes;  // The latest one's.
  std::optional<double> expansion_;
};

// Decodes all that is wanted in one task, and keeps the rows but no decoder.
class BufferedRowGroup : public RowGroupCache {
 public:
  BufferedRowGroup(const RowGroupSizes& sizes, std::vector<RowSpan> wanted,
                   Context& context, const Budget& budget, uint32_t copy)
      : sizes_(sizes),
        context_(&context),
        decoders_(context.Shared<RowGroupDecoders>()),
        wanted_(Merged(std::move(wanted))),
        rows_held_(RowsOfSpans(wanted_)),
        reader_(sizes.op(), wanted_[0], context, copy),
        task_(context, budget, Budget::Use::kReads,
              2 * sizes.DecoderBytes(wanted_[0]) > decoder_limit()
                  ? RowGroupDecoders::ThreadForLarge(context)
                  : DecodersOf(sizes.op(), wanted_[0], context)) {}

  std::shared_ptr<Block> Take(int64_t row, int64_t max_rows) override {
    decoded_ = decoded_ || task_.Pop();
    if (!decoded_) return nullptr;
    const auto found = std::prev(runs_.upper_bound(row));
    Run& run = found->second;
    const size_t begin = row - found->first;
    const size_t count = RowsToTake(run.rows.count - begin, max_rows);
    auto rows = std::make_shared<Block>(
        run.rows.Take(sizes_.op().schema(), begin, begin + count));
    run.taken += count;
    if (run.taken == run.rows.count) {
      rows_held_ -= static_cast<int64_t>(run.rows.count);
      runs_.erase(found);
    }
    return rows;
  }

  void ReadAhead(size_t /*depth*/) override {
    if (std::exchange(started_, true)) return;
    task_.Launch(0, [this, stop = context_->stop_token()] {
      const StopScope scope(stop);
      Decode();
      return Block(NoFields());
    });
  }

  int64_t BytesNeeded(const RowGroupSizes& sizes) const override {
    return sizes.BytesOfRows(wanted_[0], rows_held_);
  }
  std::optional<double> expansion() const override {
    return decoded_ ? std::optional(expansion_) : std::nullopt;
  }

 private:
  struct Run {
    DecodedRows rows;
    size_t taken = 0;
  };

  // Sorts the spans, and joins those that are adjacent.
  static std::vector<RowSpan> Merged(std::vector<RowSpan> spans) {
    std::sort(
        spans.begin(), spans.end(),
        [](const RowSpan& a, const RowSpan& b) { return a.begin < b.begin; });
    std::vector<RowSpan> merged;
    for (const RowSpan& span : spans) {
      if (!merged.empty() && merged.back().end == span.begin) {
        merged.back().end = span.end;
      } else {
        merged.push_back(span);
      }
    }
    return merged;
  }

  int64_t decoder_limit() const {
    return static_cast<int64_t>(context_->budget().limit() / 2);
  }

  void Decode() {
    const RowGroupDecoders::Reservation reservation(
        *decoders_, sizes_.DecoderBytes(wanted_[0]), decoder_limit());
    std::optional<RowGroupDecoders::Turn> turn;
    if (IsDownloaded(sizes_.op(), wanted_[0]))
      turn.emplace(*decoders_, *context_);
    double expanded_rows = 0;
    for (const RowSpan& span : wanted_) {
      for (int64_t row = span.begin; row < span.end;) {
        if (context_->stopped())
          Fail(Code::kCancelled, "The pass has stopped.");
        DecodedRows rows = reader_.Read(row, span.end);
        row += static_cast<int64_t>(rows.count);
        expanded_rows += sizes_.ExpansionOf(span, rows.columns, rows.count) *
                         static_cast<double>(rows.count);
        Hold(std::move(rows));
      }
    }
    reader_.Close();
    const int64_t rows = RowsOfSpans(wanted_);
    expansion_ =
        expanded_rows / static_cast<double>(rows) * WeightOfSample(rows);
  }

  // Rows are copied, in blocks of the usual size, if they share their buffers
  // with rows that are not wanted, or if one row would keep too much alive.
  void Hold(DecodedRows rows) {
    size_t total = 1;
    bool oversized = false;
    for (const Column& column : rows.columns) {
      total += column.value_bytes();
      oversized |= column.value_bytes() > 8 * kRowGroupBlockBytes;
    }
    if (reader_.read_whole_batch() && (!oversized || rows.count == 1)) {
      const int64_t first = rows.first.offset;
      runs_[first] = {std::move(rows)};
      return;
    }
    // A block takes some room for each column, however few its rows.
    const size_t bytes =
        std::max(kRowGroupBlockBytes, rows.columns.size() << 12);
    const size_t step = bytes * rows.count / total + 1;
    for (size_t row = 0; row < rows.count; row += step) {
      Block copy = rows.Take(sizes_.op().schema(), row,
                             std::min(row + step, rows.count));
      Compact(copy, context_->pool());
      runs_[copy.addresses[0].offset] = {{copy.addresses[0], copy.rows(),
                                          std::move(copy.columns),
                                          std::move(copy.faults)}};
    }
  }

  RowGroupSizes sizes_;
  Context* context_;
  std::shared_ptr<RowGroupDecoders> decoders_;
  std::vector<RowSpan> wanted_;
  int64_t rows_held_;

  // These belong to the task until it has ended.
  RowGroupReader reader_;
  double expansion_ = 0;
  std::map<int64_t, Run> runs_;  // By first row.

  Lookahead task_;  // Its block is empty.
  bool started_ = false;
  bool decoded_ = false;
};

}  // namespace

size_t RowGroupDecoders::MaxDownloading(const Context& context) {
  return std::max<size_t>(context.threads(), 16);
}

std::shared_ptr<Executor> RowGroupDecoders::Threads(Context& context) {
  return SharedThreads(context.Shared<RowGroupDecoders>()->threads_,
                       context.threads());
}

std::shared_ptr<Executor> RowGroupDecoders::ThreadForLarge(Context& context) {
  return SharedThreads(context.Shared<RowGroupDecoders>()->thread_for_large_,
                       1);
}

std::shared_ptr<Executor> RowGroupDecoders::ThreadsForUrls(Context& context) {
  return SharedThreads(context.Shared<RowGroupDecoders>()->threads_for_urls_,
                       MaxDownloading(context));
}

RowGroupDecoders::Turn::Turn(RowGroupDecoders& decoders, const Context& context)
    : decoders_(&decoders),
      max_turns_(context.threads()),
      stop_(context.stop_token()) {
  Enter();
}

void RowGroupDecoders::Turn::Enter() {
  std::unique_lock lock(decoders_->mutex_);
  decoders_->turn_ended_.wait(
      lock, [this] { return decoders_->turns_ < max_turns_; });
  ++decoders_->turns_;
}

void RowGroupDecoders::Turn::Leave() {
  const std::lock_guard lock(decoders_->mutex_);
  --decoders_->turns_;
  decoders_->turn_ended_.notify_one();
}

RowGroupDecoders::Reservation::Reservation(RowGroupDecoders& decoders,
                                           int64_t bytes, int64_t limit)
    : decoders_(&decoders), bytes_(bytes) {
  std::unique_lock lock(decoders.mutex_);
  decoders.freed_.wait(lock, [&] {
    return decoders.reserved_ == 0 || decoders.reserved_ + bytes <= limit;
  });
  decoders.reserved_ += bytes;
}

RowGroupDecoders::Reservation::~Reservation() {
  const std::lock_guard lock(decoders_->mutex_);
  decoders_->reserved_ -= bytes_;
  decoders_->freed_.notify_all();
}

std::unique_ptr<RowGroupCache> MakeRowGroupCache(const RowGroupSizes& sizes,
                                                 std::vector<RowSpan> wanted,
                                                 Context& context,
                                                 const Budget& budget,
                                                 uint32_t copy) {
  if (sizes.ShouldStream(wanted))
    return std::make_unique<StreamedRowGroup>(sizes, wanted[0], context, budget,
                                              copy);
  return std::make_unique<BufferedRowGroup>(sizes, std::move(wanted), context,
                                            budget, copy);
}

}  // namespace pipeline::internal
