// A round is a set of spans that are read round-robin, each in a lane of its
// own. Every span delivers its rows in the same number of turns, so they all
// end together.

#ifndef PIPELINE_FORMATS_ARROW_ROW_GROUP_ROUND_H_
#define PIPELINE_FORMATS_ARROW_ROW_GROUP_ROUND_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "src/formats/arrow/row_group.h"

namespace pipeline::internal {

class RowGroupRound {
 public:
  // Starts after `skip` rows.
  RowGroupRound(std::span<const RowSpan> spans, int64_t skip) : spans_(spans) {
    const int64_t rows = RowsAfter(turns_);
    if (spans.size() > 1) turns_ += rows / (kRowsPerTurn * std::ssize(spans));
    left_ = rows - skip;
    for (int64_t late = turns_; late - turn_ > 1;) {
      const int64_t middle = (turn_ + late) / 2;
      (RowsAfter(middle) <= skip ? turn_ : late) = middle;
    }
    skip -= RowsAfter(turn_);
    for (size_t lane = 0; lane < spans.size(); ++lane) {
      const int64_t before = DeliveredAfter(lane, turn_);
      delivered_.push_back(
          std::min(before + skip, DeliveredAfter(lane, turn_ + 1)));
      skip -= delivered_.back() - before;
    }
    Advance(0);
  }

  size_t lanes() const { return spans_.size(); }
  int64_t delivered(size_t lane) const { return delivered_[lane]; }
  int64_t rows_left() const { return left_; }
  bool done() const { return left_ == 0; }

  // Whose turn it is, and how many more rows it has to give.
  size_t lane() const { return lane_; }
  int64_t rows_due() const { return rows_due_; }
  void Advance(int64_t rows) {
    delivered_[lane_] += rows;
    left_ -= rows;
    while ((rows_due_ = DeliveredAfter(lane_, turn_ + 1) - delivered_[lane_]) ==
               0 &&
           !done()) {
      if (++lane_ < lanes()) continue;
      lane_ = 0;
      ++turn_;
    }
  }

 private:
  // For a span of the mean size. Saved states depend on it.
  static constexpr int64_t kRowsPerTurn = 8;

  int64_t DeliveredAfter(size_t lane, int64_t turns) const {
    return FractionOf(spans_[lane].rows(), turns, turns_);
  }
  int64_t RowsAfter(int64_t turns) const {
    int64_t rows = 0;
    for (size_t lane = 0; lane < lanes(); ++lane)
      rows += DeliveredAfter(lane, turns);
    return rows;
  }

  std::span<const RowSpan> spans_;
  int64_t turns_ = 1;
  int64_t turn_ = 0;
  size_t lane_ = 0;
  int64_t rows_due_ = 0;
  int64_t left_ = 0;
  std::vector<int64_t> delivered_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_ARROW_ROW_GROUP_ROUND_H_
