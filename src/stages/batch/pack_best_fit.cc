// Packs whole records, a window at a time: longest first, each goes to the row
// with the least room that holds it.

#include <queue>
#include <utility>

#include "src/base/fail.h"
#include "src/stages/batch/pack.h"

namespace pipeline::internal {
namespace {

constexpr uint32_t kNoRow = UINT32_MAX;

// For each record, the index of the record that opened its row, or kNoRow if it
// is empty.
std::vector<uint32_t> BestFit(std::span<const int64_t> lengths,
                              int64_t row_length) {
  using Row = std::pair<int64_t, uint32_t>;  // Its room, and its first record.
  // Records get shorter, so a row that now has enough room for the first time
  // has less than the rows that had enough before. The rows with enough room
  // are therefore a stack, with the best fit on top.
  std::vector<Row> roomy;
  std::priority_queue<Row> tight;
  std::vector<uint32_t> openers(lengths.size(), kNoRow);
  for (const uint32_t record : LongestFirst(lengths)) {
    const int64_t length = lengths[record];
    if (length == 0) break;
    for (; !tight.empty() && tight.top().first >= length; tight.pop()) {
      roomy.push_back(tight.top());
    }
    if (roomy.empty()) roomy.emplace_back(row_length, record);
    Row& row = roomy.back();
    openers[record] = row.second;
    row.first -= length;
    if (row.first < length) {
      if (row.first > 0) tight.push(row);
      roomy.pop_back();
    }
  }
  return openers;
}

class BestFitPack : public WindowGroupStage {
 public:
  BestFitPack(const PackOp& op, const OpenArgs& args)
      : WindowGroupStage("pack", op, op.input(), op.options().window, args),
        op_(&op) {}

 private:
  // Rows are given in the input order of the records that opened them, so that
  // they do not run from long to short. A row's records keep their input order.
  Grouping Group(const Window& window) override {
    if (!layout_) layout_ = op_->layouts().For(window.schema);
    Grouping grouping;
    const std::vector<uint32_t> openers =
        BestFit(Measure(window, grouping.error), op_->length());
    std::vector<uint32_t> places(openers.size());  // At first, counts.
    for (const uint32_t opener : openers) {
      if (opener != kNoRow) ++places[opener];
    }
    uint32_t total = 0;
    for (uint32_t& place : places) {
      if (place == 0) continue;
      grouping.groups.push_back({total, total + place});
      place = std::exchange(total, total + place);
    }
    grouping.dropped = openers.size() - total;
    grouping.rows.resize(total);
    for (size_t i = 0; i < openers.size(); ++i) {
      if (openers[i] == kNoRow) continue;
      const auto [part, row] = window.rows[i];
      grouping.rows[places[openers[i]]++] = {window.parts[part].block.get(),
                                             row};
    }
    return grouping;
  }

  // The lengths of the records, up to the first that is refused.
  std::vector<int64_t> Measure(const Window& window,
                               std::exception_ptr& error) const {
    std::vector<int64_t> lengths;
    lengths.reserve(window.size());
    for (const auto [part, row] : window.rows) {
      const RowRef record = {window.parts[part].block.get(), row};
      const int64_t length = layout_->Length(record);
      if (length < 0 || length > op_->length()) {
        error = Refuse(
            record,
            length < 0
                ? layout_->Disagreement(record)
                : fmt::format("The record's length is {}, but a packed row's "
                              "is {}. Let pack split it, or use truncate or "
                              "filter_length.",
                              length, op_->length()));
        break;
      }
      lengths.push_back(length);
    }
    return lengths;
  }

  size_t GroupsPerTask(const Window& /*window*/,
                       const Grouping& grouping) const override {
    return layout_->RowsPerBlock(grouping.rows[0]);
  }

  Task Fill(GroupingPtr grouping, size_t begin, size_t end) const override {
    return
        [this, layout = layout_, grouping = std::move(grouping), begin, end] {
          PackPlan plan;
          plan.segments.reserve(grouping->groups[end - 1].end -
                                grouping->groups[begin].begin);
          for (size_t group = begin; group < end; ++group) {
            for (const RowRef record : grouping->Rows(group)) {
              plan.segments.push_back({record, 0, layout->Length(record)});
            }
            plan.row_ends.push_back(plan.segments.size());
          }
          return layout->Fill(plan, op_->info(), context());
        };
  }

  const PackOp* op_;
  std::shared_ptr<const PackLayout> layout_;
};

}  // namespace

std::unique_ptr<Stage> OpenBestFitPack(const PackOp& op, const OpenArgs& args) {
  return std::make_unique<BestFitPack>(op, args);
}

}  // namespace pipeline::internal
