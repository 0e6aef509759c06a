// Packs whole records, a window at a time: longest first, each goes to the row
// with the least room that holds it.

#include <algorithm>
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
      : WindowGroupStage("pack", op, op.input(), op.options().window, args,
                         op.options().too_long == PackTooLong::kSplit),
        op_(&op),
        marked_(op.MarkedFields(args)) {}

 private:
  // What is to be fitted: a piece for each record, or more for one that is cut.
  struct Pieces {
    std::vector<int64_t> lengths;
    std::vector<uint32_t> records;  // Indices in the window.
    bool any_cut = false;
  };

  // Rows are given in the input order of the records that opened them, so that
  // they do not run from long to short. A row's records keep their input order.
  Grouping Group(const Window& window) const override {
    Grouping grouping;
    const Pieces pieces =
        Measure(window, *op_->layouts().For(window.schema), grouping.error);
    const std::vector<uint32_t> openers =
        BestFit(pieces.lengths, op_->length());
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
    if (pieces.any_cut) grouping.parts.resize(total);
    int64_t begin = 0;
    uint32_t latest = 0;  // Of the places of the record's pieces so far.
    for (size_t i = 0; i < openers.size(); ++i) {
      if (openers[i] == kNoRow) continue;
      const auto [part, row] = window.rows[pieces.records[i]];
      const uint32_t place = places[openers[i]]++;
      grouping.rows[place] = {window.parts[part].block.get(), row};
      if (!pieces.any_cut) continue;
      const bool continues =
          i > 0 && pieces.records[i - 1] == pieces.records[i];
      begin = continues ? begin + op_->length() : 0;
      grouping.parts[place].begin = begin;
      if (continues) grouping.parts[std::min(latest, place)].last = false;
      latest = continues ? std::max(latest, place) : place;
    }
    return grouping;
  }

  // The pieces of the records, up to the first that is refused. A record that
  // is dropped has an empty one.
  Pieces Measure(const Window& window, const PackLayout& layout,
                 std::exception_ptr& error) const {
    const int64_t row_length = op_->length();
    const PackTooLong too_long = op_->options().too_long;
    Pieces pieces;
    pieces.lengths.reserve(window.size());
    pieces.records.reserve(window.size());
    for (uint32_t i = 0; i < window.rows.size(); ++i) {
      const auto [part, row] = window.rows[i];
      const RowRef record = {window.parts[part].block.get(), row};
      int64_t length = layout.Length(record);
      if (length < 0) {
        error = Refuse(record, layout.Disagreement(record));
      } else if (length > row_length && too_long == PackTooLong::kError) {
        error = Refuse(
            record,
            fmt::format(
                "The record's length is {}, but a packed row's is {}. "
                "Give too_long='truncate', 'split' or 'drop', or let pack cut "
                "any record.",
                length, row_length));
      } else if (too_long == PackTooLong::kSplit &&
                 length / row_length + window.size() + pieces.lengths.size() >=
                     kNoRow) {
        error = Refuse(record, "The window's records fill over 2^32 rows.");
      }
      if (error) break;
      for (; too_long == PackTooLong::kSplit && length > row_length;
           length -= row_length) {
        pieces.lengths.push_back(row_length);
        pieces.records.push_back(i);
        pieces.any_cut = true;
      }
      if (length > row_length) {
        const bool drops = too_long == PackTooLong::kDrop ||
                           layout.TruncatingLosesLabels(record);
        length = drops ? 0 : row_length;
      }
      pieces.lengths.push_back(length);
      pieces.records.push_back(i);
    }
    return pieces;
  }

  void Prepare(const SchemaPtr& schema) override {
    layout_ = op_->layouts().For(schema);
  }

  size_t GroupsPerTask(const Window& /*window*/,
                       const Grouping& grouping) const override {
    return layout_->RowsPerBlock(grouping.rows[0]);
  }

  Task Fill(GroupingPtr grouping, size_t begin, size_t end) const override {
    return [this, layout = layout_, grouping = std::move(grouping), begin,
            end] {
      PackPlan plan;
      plan.segments.reserve(grouping->groups[end - 1].end -
                            grouping->groups[begin].begin);
      for (size_t group = begin; group < end; ++group) {
        const Grouping::Group places = grouping->groups[group];
        for (size_t i = places.begin; i < places.end; ++i) {
          const RowRef record = grouping->rows[i];
          const Grouping::Part part =
              grouping->parts.empty() ? Grouping::Part() : grouping->parts[i];
          const int64_t size =
              std::min(layout->Length(record) - part.begin, op_->length());
          plan.segments.push_back({record, part.begin, size, part.last});
        }
        plan.row_ends.push_back(plan.segments.size());
      }
      return layout->Fill(plan, marked_, op_->info(), context());
    };
  }

  const PackOp* op_;
  const std::vector<std::string> marked_;
  std::shared_ptr<const PackLayout> layout_;
};

}  // namespace

std::unique_ptr<Stage> OpenBestFitPack(const PackOp& op, const OpenArgs& args) {
  return std::make_unique<BestFitPack>(op, args);
}

}  // namespace pipeline::internal
