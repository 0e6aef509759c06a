// Every row group's size is known beforehand. So the order of the rows is a
// function of the key alone, and a state is only how many have been given.

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "src/core/fail.h"
#include "src/core/random.h"
#include "src/core/tensors.h"
#include "src/sharding/deal.h"
#include "src/sharding/fingerprint.h"
#include "src/sources/memory_source.h"
#include "src/sources/row_group.h"
#include "src/sources/row_group_cache.h"
#include "src/sources/row_group_plan.h"
#include "src/sources/row_group_round.h"

namespace pipeline {
namespace internal {
namespace {

class ArrowStage : public Stage {
 public:
  ArrowStage(const ArrowOp& op, const OpenArgs& args)
      : op_(&op),
        context_(&args.context),
        copy_(static_cast<uint32_t>(args.stream)),
        given_(MemorySource::RecordsGiven(args.state)),
        rounds_(PlanRounds(op, args)) {
    int64_t skip = given_;
    for (; !done(); ++round_index_) {
      int64_t rows = 0;
      for (const RowSpan& span : rounds_[round_index_]) rows += span.rows();
      if (skip < rows) break;
      skip -= rows;
    }
    if (!done()) {
      round_.emplace(rounds_[round_index_], skip);
    } else if (skip > 0) {
      FailState("it is past the last row");
    }
  }

  BlockPtr Next() override {
    if (done()) return nullptr;
    if (open_.empty()) OpenRound();
    std::shared_ptr<Block> block = round_->lanes() == 1 ? PassOn() : Gather();
    if (block) {
      block->cursor = MemorySource::CursorAfter(given_);
      given_ += std::ssize(block->addresses);
    }
    if (round_->done()) {
      open_groups_ -= open_.front().groups.size();
      open_.pop_front();
      if (++round_index_ == rounds_.size()) return block;
      round_.emplace(rounds_[round_index_], 0);
    }
    ReadAhead();
    return block;
  }

  bool done() const override { return round_index_ == rounds_.size(); }

 private:
  struct Lane {
    std::vector<RowSpan> left;  // Not yet in `block`; the last comes first.
    size_t group = 0;
    std::shared_ptr<Block> block{};
    size_t row = 0;
  };
  struct OpenedRound {
    std::vector<Lane> lanes;
    std::deque<RowGroupCache> groups;
  };

  // What a span has to give after `given` rows, in reverse.
  static std::vector<RowSpan> RestOf(const RowSpan& span, int64_t given) {
    RowSpan head = span;
    RowSpan tail = span;
    head.end = span.begin + span.entry;
    tail.begin = head.end + given;
    head.begin += std::max<int64_t>(tail.begin - tail.end, 0);
    std::vector<RowSpan> rest = {head, tail};
    std::erase_if(rest, [](const RowSpan& part) { return part.rows() <= 0; });
    return rest;
  }

  size_t threads() const { return std::min<size_t>(context_->threads(), 16); }

  // The first that is not open.
  void OpenRound() {
    if (!executor_) executor_ = ThreadExecutor(static_cast<int>(threads()) + 1);
    const bool current = open_.empty();
    const std::vector<RowSpan>& spans = rounds_[round_index_ + open_.size()];
    OpenedRound& round = open_.emplace_back();
    std::map<std::pair<int32_t, int64_t>, size_t> numbers;
    std::vector<std::vector<RowSpan>> wanted;
    for (size_t i = 0; i < spans.size(); ++i) {
      Lane& lane = round.lanes.emplace_back(
          Lane{RestOf(spans[i], current ? round_->given(i) : 0)});
      if (lane.left.empty()) continue;
      lane.group =
          numbers.try_emplace({spans[i].file, spans[i].group}, numbers.size())
              .first->second;
      wanted.resize(numbers.size());
      wanted[lane.group].insert(wanted[lane.group].end(), lane.left.begin(),
                                lane.left.end());
    }
    for (std::vector<RowSpan>& rows : wanted) {
      round.groups.emplace_back(*op_, std::move(rows), *context_, copy_,
                                executor_);
    }
    open_groups_ += round.groups.size();
  }

  // The round's row groups, and a few more for the other cores.
  void ReadAhead() {
    if (open_.empty()) OpenRound();
    size_t count = open_.front().groups.size() + threads();
    while (open_groups_ < count && round_index_ + open_.size() < rounds_.size())
      OpenRound();
    for (OpenedRound& round : open_) {
      // A row group decodes on one core. For others to help, they must get well
      // into those that follow, unless many take turns.
      const size_t depth = round.groups.size() < 4 ? 64 : 1;
      for (RowGroupCache& group : round.groups) {
        if (count-- == 0) return;
        group.ReadAhead(depth, block_bytes_);
      }
    }
  }

  std::shared_ptr<Block> Pop(Lane& lane) {
    if (lane.left.empty()) return nullptr;
    RowSpan& next = lane.left.back();
    std::shared_ptr<Block> block =
        open_.front().groups[lane.group].Take(next.begin, next.rows());
    if (block) next.begin += std::ssize(block->addresses);
    if (next.rows() == 0) lane.left.pop_back();
    return block;
  }

  // When nothing takes turns.
  std::shared_ptr<Block> PassOn() {
    std::shared_ptr<Block> block = Pop(open_.front().lanes[0]);
    if (block) round_->Advance(std::ssize(block->addresses));
    return block;
  }

  // Takes turns until a lane needs another block.
  std::shared_ptr<Block> Gather() {
    constexpr size_t kMostRows = 2048;
    constexpr size_t kMostBytes = size_t{512} << 10;
    std::vector<Lane>& lanes = open_.front().lanes;
    std::vector<size_t> first_rows;
    size_t most = kMostRows;
    for (Lane& lane : lanes) {
      if (!lane.block) lane.block = Pop(lane);
      first_rows.push_back(lane.row);
      if (!lane.block) continue;
      most = std::min(
          most, kMostBytes * lane.block->rows() / lane.block->bytes() + 1);
    }
    if (!lanes[round_->lane()].block) return nullptr;
    BlockBuilder builder(op_->schema(), most);
    while (builder.rows() < most && !round_->done()) {
      Lane& lane = lanes[round_->lane()];
      if (!lane.block || lane.row == lane.block->rows()) break;
      const size_t count =
          std::min<size_t>(round_->due(), lane.block->rows() - lane.row);
      builder.Append(*lane.block, lane.row, lane.row + count);
      lane.row += count;
      round_->Advance(static_cast<int64_t>(count));
    }
    for (size_t i = 0; i < lanes.size(); ++i) {
      Lane& lane = lanes[i];
      if (!lane.block) continue;
      builder.Keep(*lane.block, lane.row - first_rows[i]);
      if (lane.row < lane.block->rows()) continue;
      lane.block = nullptr;
      lane.row = 0;
    }
    return std::make_shared<Block>(builder.Finish());
  }

  const ArrowOp* op_;
  Context* context_;
  uint32_t copy_;
  int64_t given_;
  std::vector<std::vector<RowSpan>> rounds_;
  size_t round_index_ = 0;
  std::optional<RowGroupRound> round_;

  std::shared_ptr<Executor> executor_;
  std::deque<OpenedRound> open_;  // This round, and some that are read ahead.
  size_t open_groups_ = 0;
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
    if (!file.row_group_bytes.empty() &&
        file.row_group_bytes.size() != file.row_groups.size()) {
      FailArgument("{} has {} row groups, but {} sizes of them.",
                   Quote(file.name), file.row_groups.size(),
                   file.row_group_bytes.size());
    }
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

std::vector<RowSpan> ArrowOp::Groups() const {
  std::vector<RowSpan> groups;
  for (int32_t file = 0; file < std::ssize(files_); ++file) {
    int64_t group = 0;
    int64_t first = 0;
    for (const int64_t rows : files_[file].row_groups) {
      groups.push_back({file, group++, first, first, first + rows});
      first += rows;
    }
  }
  return groups;
}

int64_t ArrowOp::RowBytes(const RowSpan& span) const {
  const ArrowFile& file = files_[span.file];
  return std::max<int64_t>(
      file.row_group_bytes.empty()
          ? file.size / file_rows_[span.file]
          : file.row_group_bytes[span.group] / file.row_groups[span.group],
      1);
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
