// Lays records end to end, and cuts wherever a row is full. The state is the
// position before the record that was cut, and how much of it is given out.

#include <algorithm>
#include <utility>

#include "src/engine/resume/held_rows.h"
#include "src/engine/resume/history.h"
#include "src/stages/batch/pack.h"

namespace pipeline::internal {
namespace {

class SplittingPack : public RegroupStage {
 public:
  SplittingPack(const PackOp& op, const OpenArgs& args)
      : RegroupStage(op, args),
        op_(&op),
        marked_(op.MarkedFields(args)),
        input_(
            op.input(),
            args.ForRereading(
                !args.state.empty() && args.state.Number("given") > 0 ? 1 : 0)),
        room_(op.length()),
        cycle_(CycleBehind(op.input(), args)) {
    if (args.state.empty()) return;
    given_ = args.state.Number("given");
    const int64_t hash = args.state.Number("hash", AddressHash::kMaxSaved);
    if (given_ > 0) saved_hash_ = hash;
  }

 private:
  // Where a row ends.
  struct Cut {
    Position before;
    int64_t given;
    int64_t hash;
    Position after;  // The cut record, if a mix or a cycle gave it.
  };

  Task Plan() override {
    while (plan_.rows() < rows_per_block_ && !error_ && input_.Ready()) {
      if (context().stopped()) return nullptr;  // Every record may be empty.
      if (plan_.rows() > 0 && AtTombstone()) break;
      AddSegment();
      AddWholeRecords();
    }
    if (!error_ && input_.done() && saved_hash_) FailOtherRecords();
    if ((error_ || input_.done()) && room_ < op_->length()) EndRow(0);
    if (plan_.rows() > 0) return TakeRows();
    return error_ ? EndWith(error_) : nullptr;
  }

  bool planned_all() const override {
    return !error_ && !saved_hash_ && plan_.segments.empty() && input_.done();
  }

  bool AtTombstone() const {
    return !input_.block()->faults.empty() && input_.good() == 0;
  }

  // Takes as much of the next record as fits.
  void AddSegment() {
    const BlockPtr& block = input_.block();
    const RowRef record = {block.get(), input_.row()};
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
      plan_.segments.push_back({record, given_, size, given_ + size == length});
    }
    given_ += size;
    room_ -= size;
    if (given_ == length) {
      given_ = 0;
      input_.Advance(1);
    }
    if (room_ == 0) EndRow(given_ > 0 ? HashOf(record, length) : 0);
  }

  // AddSegment() in a tight loop, for the block's next records that leave room
  // in an unfinished row.
  void AddWholeRecords() {
    const Block* block = input_.block().get();
    if (block == nullptr || error_ || given_ > 0 || room_ == op_->length() ||
        blocks_.back().get() != block)
      return;
    const size_t begin = input_.row();
    const size_t end = begin + input_.good();
    int64_t room = room_;
    size_t row = begin;
    for (; row < end; ++row) {
      const int64_t length = layout_->Length({block, row});
      if (length <= 0 || length >= room) break;
      plan_.segments.push_back({{block, row}, 0, length});
      room -= length;
    }
    room_ = room;
    input_.Advance(row - begin);
  }

  static int64_t HashOf(RowRef record, int64_t length) {
    AddressHash hash;
    hash.Add(record.address());
    hash.Add({.offset = length});
    return hash.saved();
  }

  void EndRow(int64_t hash) {
    plan_.row_ends.push_back(plan_.segments.size());
    cuts_.push_back(
        {input_.position(), given_, hash,
         (follows_mix_ || cycle_ != nullptr) && given_ > 0 && input_.block()
             ? input_.block()->After(input_.row())
             : Position()});
    room_ = op_->length();
  }

  // The task that fills the finished rows. An unfinished one stays.
  Task TakeRows() {
    PackPlan plan = std::exchange(plan_, {});
    std::vector<BlockPtr> blocks = std::exchange(blocks_, {});
    plan_.segments.reserve(plan.segments.size() + plan.segments.size() / 4);
    plan_.row_ends.reserve(plan.rows());
    const auto rest =
        plan.segments.begin() + static_cast<ptrdiff_t>(plan.row_ends.back());
    if (rest != plan.segments.end()) {
      plan_.segments.assign(rest, plan.segments.end());
      const auto holds_rest = [&](const BlockPtr& block) {
        return block.get() == rest->record.block;
      };
      blocks_.assign(std::find_if(blocks.begin(), blocks.end(), holds_rest),
                     blocks.end());
    }
    auto cursor = MakeCursor([cuts = std::exchange(cuts_, {}), cycle = cycle_,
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
    cuts_.reserve(plan.rows());
    return [this, layout = layout_, plan = std::move(plan),
            blocks = std::move(blocks), cursor = std::move(cursor)] {
      Block block = layout->Fill(plan, marked_, op_->info(), context());
      block.cursor = cursor;
      return block;
    };
  }

  const PackOp* op_;
  const std::vector<std::string> marked_;
  RowFeed input_;
  std::shared_ptr<const PackLayout> layout_;
  size_t rows_per_block_ = 1;
  PackPlan plan_;
  std::vector<BlockPtr> blocks_;  // Keeps alive what `plan_` refers to.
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
