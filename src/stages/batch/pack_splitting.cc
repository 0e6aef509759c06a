// Lays records end to end, and cuts wherever a row is full. The state is the
// position before the record that was cut, and how much of it is given out.

#include <algorithm>
#include <utility>

#include "src/engine/resume/held_rows.h"
#include "src/engine/resume/history.h"
#include "src/stages/batch/pack.h"
#include "src/stages/batch/serial_regroup.h"

namespace pipeline::internal {
namespace {

class SplittingPack : public SerialRegroupStage {
 public:
  SplittingPack(const PackOp& op, const OpenArgs& args)
      : SerialRegroupStage(
            op, args, op.input(),
            args.ForRereading(
                !args.state.empty() && args.state.Number("given") > 0 ? 1 : 0)),
        op_(&op),
        marked_(op.MarkedFields(args)),
        room_(op.length()),
        cycle_(CycleBehind(op.input(), args)) {
    if (args.state.empty()) return;
    given_ = args.state.Number("given");
    const int64_t hash = args.state.Number("hash", AddressHash::kMaxSaved);
    if (given_ > 0) saved_hash_ = hash;
  }

 private:
  // A segment, and how many whole records follow it in its block. Listing those
  // is left to the task that fills the rows, since only one task plans at a
  // time.
  struct Stretch {
    Segment first;
    size_t more = 0;
  };
  // Where a row ends.
  struct Cut {
    Position before;
    int64_t given;
    Position after;  // Of the cut record, if a mix or a cycle gave it.
    RowRef record;   // The cut record, if any, until the task has hashed it.
    int64_t hash = 0;
  };

  Task Plan() override {
    while (row_ends_.size() < rows_per_block_ && !error_ && input().Ready()) {
      if (context().stopped()) return nullptr;  // Every record may be empty.
      if (!row_ends_.empty() && AtTombstone()) break;
      AddSegment();
      AddWholeRecords();
    }
    if (!error_ && input().done() && saved_hash_) FailOtherRecords();
    if ((error_ || input().done()) && room_ < op_->length()) EndRow({});
    if (!row_ends_.empty()) return TakeRows();
    return error_ ? EndWith(error_) : nullptr;
  }

  bool planned_all() const override {
    return !error_ && !saved_hash_ && stretches_.empty() && input().done();
  }

  bool AtTombstone() const {
    return !input().block()->faults.empty() && input().good() == 0;
  }

  // Takes as much of the next record as fits.
  void AddSegment() {
    const BlockPtr& block = input().block();
    const RowRef record = {block.get(), input().row()};
    if (AtTombstone()) {
      error_ = ErrorAt(record);
      return;
    }
    if (!layout_) {
      layout_ = op_->layouts().For(block->schema);
      rows_per_block_ = layout_->RowsPerBlock(record);
    }
    const int64_t length = layout_->Length(record);
    if (length < 0) {
      error_ = Refuse(record, layout_->Disagreement(record));
      return;
    }
    if (saved_hash_) {
      if (given_ >= length || *saved_hash_ != HashOf(record, length)) {
        FailOtherRecords();
      }
      saved_hash_.reset();
    }
    const int64_t size = std::min(length - given_, room_);
    if (size == 0) {
      CountDropped(1);
    } else {
      if (blocks_.empty() || blocks_.back() != block) blocks_.push_back(block);
      stretches_.push_back({{record, given_, size, given_ + size == length}});
    }
    given_ += size;
    room_ -= size;
    if (given_ == length) {
      given_ = 0;
      Advance(1);
    }
    if (room_ == 0) EndRow(given_ > 0 ? record : RowRef());
  }

  // AddSegment() in a tight loop, for the block's next records that leave room
  // in an unfinished row.
  void AddWholeRecords() {
    const Block* block = input().block().get();
    if (block == nullptr || error_ || room_ == op_->length()) return;
    const size_t begin = input().row();
    Stretch& stretch = stretches_.back();
    const RowRef first = stretch.first.record;
    if (first.block != block || first.row + 1 != begin) return;
    if (!std::exchange(has_lengths_, true))
      layout_->GetLengths(*block, lengths_);
    const int64_t* length = lengths_.data() + begin;
    const int64_t* const end = length + input().good();
    int64_t room = room_;
    while (length != end && *length > 0 && *length < room) room -= *length++;
    room_ = room;
    stretch.more = length - lengths_.data() - begin;
    Advance(stretch.more);
  }

  void Advance(size_t records) {
    input().Advance(records);
    if (!input().block()) has_lengths_ = false;
  }

  static int64_t HashOf(RowRef record, int64_t length) {
    AddressHash hash;
    hash.Add(record.address());
    hash.Add({.offset = length});
    return hash.saved();
  }

  void EndRow(RowRef cut) {
    row_ends_.push_back(stretches_.size());
    cuts_.push_back(
        {input().position(), given_,
         (follows_mix_ || cycle_ != nullptr) && given_ > 0 && input().block()
             ? input().block()->After(input().row())
             : Position(),
         cut});
    room_ = op_->length();
  }

  // The task that fills the finished rows. An unfinished one stays.
  Task TakeRows() {
    const auto rest =
        stretches_.begin() + static_cast<ptrdiff_t>(row_ends_.back());
    std::vector<Stretch> stretches(stretches_.begin(), rest);
    stretches_.erase(stretches_.begin(), rest);
    std::vector<BlockPtr> blocks = std::exchange(blocks_, {});
    if (!stretches_.empty()) {
      const auto holds_rest = [&](const BlockPtr& block) {
        return block.get() == stretches_[0].first.record.block;
      };
      blocks_.assign(std::find_if(blocks.begin(), blocks.end(), holds_rest),
                     blocks.end());
    }
    std::vector<size_t> row_ends = row_ends_;
    row_ends_.clear();
    std::vector<Cut> cuts = std::exchange(cuts_, {});
    cuts_.reserve(cuts.size());
    return [this, layout = layout_, stretches = std::move(stretches),
            row_ends = std::move(row_ends), blocks = std::move(blocks),
            cuts = std::move(cuts)]() mutable {
      Block block = layout->Fill(ListSegments(*layout, stretches, row_ends),
                                 marked_, op_->info(), context());
      block.cursor = CursorOf(*layout, std::move(cuts));
      return block;
    };
  }

  std::shared_ptr<const Cursor> CursorOf(const PackLayout& layout,
                                         std::vector<Cut> cuts) const {
    for (Cut& cut : cuts) {
      const RowRef record = std::exchange(cut.record, {});
      if (record.block != nullptr)
        cut.hash = HashOf(record, layout.Length(record));
    }
    return MakeCursor([cuts = std::move(cuts), cycle = cycle_,
                       follows_mix = follows_mix_](size_t row) {
      const Cut& cut = cuts.at(row);
      StageState state = {{{"given", {cut.given}}, {"hash", {cut.hash}}},
                          {cut.before.Save()}};
      if (!cut.after.cursor) return state;
      const StageState after = cut.after.Save();
      const std::vector<MixTally> tallies = after.Tallies();
      if (follows_mix && !tallies.empty())
        state.values[kMixInputKey] = {tallies[0].last};
      if (cycle != nullptr) NoteHeldRows(*cycle, after, state);
      return state;
    });
  }

  static PackPlan ListSegments(const PackLayout& layout,
                               std::span<const Stretch> stretches,
                               std::span<const size_t> row_ends) {
    PackPlan plan;
    size_t segments = stretches.size();
    for (const Stretch& stretch : stretches) segments += stretch.more;
    plan.segments.reserve(segments);
    size_t next = 0;
    for (const size_t end : row_ends) {
      for (; next < end; ++next) {
        RowRef record =
            plan.segments.emplace_back(stretches[next].first).record;
        for (size_t i = 0; i < stretches[next].more; ++i) {
          ++record.row;
          plan.segments.push_back({record, 0, layout.Length(record)});
        }
      }
      plan.row_ends.push_back(plan.segments.size());
    }
    return plan;
  }

  const PackOp* op_;
  const std::vector<std::string> marked_;
  std::shared_ptr<const PackLayout> layout_;
  size_t rows_per_block_ = 1;
  bool has_lengths_ = false;  // Whether `lengths_` are of the input's block.
  std::vector<int64_t> lengths_;
  std::vector<Stretch> stretches_;
  std::vector<size_t> row_ends_;  // In `stretches_`.
  std::vector<BlockPtr> blocks_;  // Keeps alive what those refer to.
  std::vector<Cut> cuts_;         // One per finished row.
  int64_t room_;                  // In the unfinished row.
  int64_t given_ = 0;             // Of the next record.
  std::optional<int64_t> saved_hash_;
  const CycleOp* cycle_;
  const bool follows_mix_ = GivesRowsOfMix(op_->input());
  std::exception_ptr error_;  // It is given after the planned rows.
};

}  // namespace

std::unique_ptr<Stage> OpenSplittingPack(const PackOp& op,
                                         const OpenArgs& args) {
  return std::make_unique<SplittingPack>(op, args);
}

}  // namespace pipeline::internal
