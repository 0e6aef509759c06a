// Every row group's size is known beforehand. So the order of the rows is a
// function of the key alone, and a state is only how many have been given.

#include <algorithm>
#include <deque>
#include <span>
#include <utility>

#include "src/core/fail.h"
#include "src/core/random.h"
#include "src/core/tensors.h"
#include "src/io/io_threads.h"
#include "src/runtime/lookahead.h"
#include "src/sharding/deal.h"
#include "src/sharding/fingerprint.h"
#include "src/sharding/permutation.h"
#include "src/sources/memory_source.h"
#include "src/sources/row_group.h"
#include "src/sources/row_group_round.h"

namespace pipeline {
namespace internal {
namespace {

// It decides the order under a shuffle, and so belongs to the state format.
constexpr int64_t kRowGroupsInTurn = 16;

class ArrowStage : public Stage {
 public:
  ArrowStage(const ArrowOp& op, const OpenArgs& args)
      : op_(&op),
        context_(&args.context),
        copy_(static_cast<uint32_t>(args.stream)),
        given_(MemorySource::RecordsGiven(args.state)) {
    if (given_ > op.LengthOf(args.share)) FailState("it is past the last row");
    const std::vector<RowSpan> spans =
        op.SpansOf(args.share, args.mix_key && args.share.world > 1
                                   ? std::optional(args.DealKey())
                                   : std::nullopt);
    const Permutation order(spans.size(), args.mix_key.value_or(0));
    for (size_t i = 0; i < spans.size(); ++i) {
      spans_.push_back(spans[args.mix_key ? order(i) : i]);
    }
    const int64_t most = args.mix_key ? kRowGroupsInTurn : 1;
    rounds_ = (std::ssize(spans_) + most - 1) / most;
    int64_t skip = given_;
    for (; round_index_ < rounds_; ++round_index_) {
      int64_t rows = 0;
      for (const RowSpan& span : SpansOfRound()) rows += span.rows();
      if (skip < rows) break;
      skip -= rows;
    }
    if (done()) return;
    round_.emplace(SpansOfRound(), skip);
    next_span_ = SpansOfRound().data() - spans_.data();
  }

  BlockPtr Next() override {
    if (done()) return nullptr;
    ReadAhead();
    BlockPtr block = round_->lanes() == 1 && rounds_ == std::ssize(spans_)
                         ? PassOn()
                         : Gather();
    if (!block) return nullptr;
    given_ += std::ssize(block->addresses);
    if (round_->done()) {
      for (size_t i = 0; i < round_->lanes(); ++i) lanes_.pop_front();
      if (++round_index_ == rounds_) return block;
      round_.emplace(SpansOfRound(), 0);
    }
    ReadAhead();
    return block;
  }

  bool done() const override { return round_index_ == rounds_; }

 private:
  struct Lane {
    Lane(const ArrowStage& stage, const RowSpan& span)
        : reader(*stage.op_, span, *stage.context_, stage.copy_),
          lookahead(*stage.context_, Budget::Share::kReads, stage.executor_) {}

    RowGroupReader reader;  // It belongs to the running task, if there is one.
    Lookahead lookahead;
    BlockPtr decoded;  // Abridged.
    size_t taken = 0;
    BlockPtr block;
    size_t row = 0;
  };

  std::span<const RowSpan> SpansOfRound() const {
    const int64_t count = std::ssize(spans_);
    return {spans_.data() + FractionOf(count, round_index_, rounds_),
            spans_.data() + FractionOf(count, round_index_ + 1, rounds_)};
  }

  void ReadAhead() {
    constexpr size_t kMostThreads = 16;
    const size_t threads = std::min(context_->threads(), kMostThreads);
    if (!executor_) executor_ = ThreadExecutor(static_cast<int>(threads) + 1);
    while (lanes_.size() < round_->lanes() + threads &&
           next_span_ < spans_.size()) {
      RowSpan span = spans_[next_span_++];
      if (lanes_.size() < round_->lanes())
        span.begin += round_->given(lanes_.size());
      lanes_.emplace_back(*this, span);
    }
    // A row group decodes on one core. For others to help, they must get well
    // into those that follow.
    const size_t depth = round_->lanes() == 1 ? 64 : 1;
    for (size_t i = 0; i < lanes_.size(); ++i) {
      Lane& lane = lanes_[i];
      if (lane.lookahead.busy() || lane.reader.rows_left() == 0 ||
          !lane.lookahead.HasRoom(depth, block_bytes_)) {
        continue;
      }
      const bool needed = i < round_->lanes() && !lane.block && !lane.decoded;
      if (!needed &&
          !context_->budget().HasRoom(Budget::Share::kReads, block_bytes_))
        continue;
      lane.lookahead.Launch(block_bytes_,
                            [&lane, stop = context_->stop_token()] {
                              const StopScope scope(stop);
                              return lane.reader.Read();
                            });
    }
  }

  BlockPtr Pop(Lane& lane) {
    if (!lane.decoded) {
      lane.decoded = lane.lookahead.Pop();
      if (!lane.decoded) return nullptr;
      block_bytes_ = lane.decoded->bytes();
    }
    auto block = std::make_shared<Block>(Unabridge(*lane.decoded, lane.taken));
    block->cursor = MemorySource::CursorAfter(given_);
    lane.taken += block->rows();
    if (lane.taken == lane.decoded->rows()) {
      lane.decoded = nullptr;
      lane.taken = 0;
    }
    return block;
  }

  // When no row groups take turns.
  BlockPtr PassOn() {
    BlockPtr block = Pop(lanes_.front());
    if (block) round_->Advance(std::ssize(block->addresses));
    return block;
  }

  // Takes turns until a lane needs another block.
  BlockPtr Gather() {
    constexpr size_t kMostRows = 2048;
    constexpr size_t kMostBytes = size_t{512} << 10;
    std::vector<size_t> first_rows;
    size_t most = kMostRows;
    for (size_t i = 0; i < round_->lanes(); ++i) {
      Lane& lane = lanes_[i];
      if (!lane.block) lane.block = Pop(lane);
      first_rows.push_back(lane.row);
      if (!lane.block) continue;
      most = std::min(
          most, kMostBytes * lane.block->rows() / lane.block->bytes() + 1);
    }
    if (!lanes_[round_->lane()].block) return nullptr;
    BlockBuilder builder(op_->schema(), most);
    while (builder.rows() < most && !round_->done()) {
      Lane& lane = lanes_[round_->lane()];
      if (!lane.block || lane.row == lane.block->rows()) break;
      const size_t count =
          std::min<size_t>(round_->due(), lane.block->rows() - lane.row);
      builder.Append(*lane.block, lane.row, lane.row + count);
      lane.row += count;
      round_->Advance(static_cast<int64_t>(count));
    }
    for (size_t i = 0; i < first_rows.size(); ++i) {
      Lane& lane = lanes_[i];
      if (!lane.block) continue;
      builder.Keep(*lane.block, lane.row - first_rows[i]);
      if (lane.row < lane.block->rows()) continue;
      lane.block = nullptr;
      lane.row = 0;
    }
    auto block = std::make_shared<Block>(builder.Finish());
    block->cursor = MemorySource::CursorAfter(given_);
    return block;
  }

  const ArrowOp* op_;
  Context* context_;
  uint32_t copy_;
  int64_t given_;
  std::vector<RowSpan> spans_;  // In the order of this pass.
  int64_t rounds_ = 0;
  int64_t round_index_ = 0;
  std::optional<RowGroupRound> round_;

  std::shared_ptr<Executor> executor_;
  std::deque<Lane> lanes_;  // The round's, and then some that are read ahead.
  size_t next_span_ = 0;    // The first that has no lane.

  size_t block_bytes_ = size_t{1} << 20;  // The latest one's.
};

}  // namespace

ArrowOp::ArrowOp(OpInfo info, std::vector<ArrowFile> files,
                 const ArrowSchema& schema, OpenRowGroup open,
                 const ReadArrowOptions& options)
    : Op(std::move(info)), files_(std::move(files)), open_(std::move(open)) {
  if (files_.empty()) FailArgument("The list of files is empty.");
  if (!open_) FailArgument("The function that opens a row group is empty.");
  if (schema.release == nullptr) FailArgument("The schema has been released.");
  for (const ArrowFile& file : files_) {
    const int64_t before = rows_;
    for (const int64_t rows : file.row_groups) {
      if (rows < 0 || rows > INT64_MAX / 4 - rows_) {
        Fail(Code::kDataLoss, "A row group of {} declares {} rows.",
             Quote(file.name), rows);
      }
      rows_ += rows;
    }
    file_rows_.push_back(rows_ - before);
  }
  fields_ = ChooseArrowFields(ArrowType(schema), options);
  Schema fields;
  for (const ArrowField& field : fields_) fields.push_back(field.field);
  SetSchema(MakeSchema(std::move(fields)));
}

std::unique_ptr<Stage> ArrowOp::Open(const OpenArgs& args) const {
  return std::make_unique<ArrowStage>(*this, args);
}

std::string ArrowOp::Arguments() const {
  std::vector<FileInfo> names;
  uint64_t groups = 0;
  for (const ArrowFile& file : files_) {
    names.push_back({file.name, file.size});
    for (const uint64_t rows : file.row_groups) groups = Hash({groups, rows});
  }
  uint64_t fields = 0;
  for (const auto& [field, value] : fields_) {
    fields = HashBytes(FieldString(field), fields);
    if (!value) continue;
    fields = HashBytes(
        IsString(field.dtype)
            ? value->scalar<std::string_view>()
            : std::string_view(static_cast<const char*>(value->data()),
                               value->byte_size()),
        fields);
  }
  // Hashed, so that a state stays small however wide the table is.
  return fmt::format("{}, rows={}, groups={:016x}, fields={:016x}",
                     DescribeFiles(names), rows_, groups, fields);
}

std::optional<int64_t> ArrowOp::LengthOf(Share share) const {
  return ShareOf(rows_, share.rank, share.world);
}

std::vector<RowSpan> ArrowOp::SpansOf(Share share,
                                      std::optional<uint64_t> key) const {
  std::vector<RowSpan> groups;
  for (int32_t file = 0; file < std::ssize(files_); ++file) {
    int64_t group = 0;
    int64_t first = 0;
    for (const int64_t rows : files_[file].row_groups) {
      groups.push_back({file, group++, first, first, first + rows});
      first += rows;
    }
  }
  // Counted from the start of the group in hand.
  int64_t begin = ShareBefore(rows_, share.rank, share.world);
  int64_t end = ShareBefore(rows_, share.rank + 1, share.world);
  const Permutation order(groups.size(), key.value_or(0));
  std::vector<RowSpan> spans;
  for (size_t i = 0; i < groups.size(); ++i) {
    RowSpan span = groups[key ? order(i) : i];
    const int64_t rows = span.rows();
    span.end = span.begin + std::min(end, rows);
    span.begin += std::max<int64_t>(begin, 0);
    if (span.rows() > 0) spans.push_back(span);
    begin -= rows;
    end -= rows;
  }
  return spans;
}

std::string ArrowOp::DataName() const {
  return Quote(files_[0].name) +
         (files_.size() > 1 ? " or the files after it" : "");
}

RecordPlace ArrowOp::PlaceOf(const Address& address) const {
  return {RedactUrl(files_[address.file].name), address.offset, -1};
}

}  // namespace internal

Dataset ReadArrow(std::vector<ArrowFile> files, const ArrowSchema& schema,
                  OpenRowGroup open, const ReadArrowOptions& options,
                  const Location& at) {
  return internal::MakeDataset<internal::ArrowOp>(
      "ReadArrow", at, std::move(files), schema, std::move(open), options);
}

}  // namespace pipeline
