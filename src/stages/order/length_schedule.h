// Decides which lane of a mix gives the next row, so that the lanes' total
// lengths stay in proportion to their weights.
//
// Random draws would hold the shares only on average, and a few long documents
// would upset them. Instead, picture each lane's rows laid end to end along one
// time axis, each as wide as its length divided by the lane's weight. Rows are
// given in the order of their times. So at any moment, each lane is within one
// row of its share.
//
// A row's time lies some way into it. That fraction, the lane's phase, is
// random. So a lane is as likely to be ahead as behind, and the errors of many
// ranks cancel.

#ifndef PIPELINE_STAGES_ORDER_LENGTH_SCHEDULE_H_
#define PIPELINE_STAGES_ORDER_LENGTH_SCHEDULE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <utility>
#include <vector>

#include "src/base/random.h"

namespace pipeline::internal {

// A lane comes to the front twice for each row: first to have the row measured,
// and then to give it. Its whole state is the lanes' totals.
class LengthSchedule {
 public:
  // For each lane, the length that it has given.
  explicit LengthSchedule(std::vector<int64_t> totals)
      : totals_(std::move(totals)) {}

  // `key` is random, and the lane's own.
  void Add(size_t lane, int64_t weight, uint64_t key) {
    heap_.push_back({.key = key,
                     .lane = lane,
                     .phase = 2 * RandomBelow(key, 0, kPhases / 2) + 1,
                     .scale = 1 / static_cast<double>(weight)});
    SetTime(heap_.back());
    std::ranges::push_heap(heap_, IsLater);
  }

  const std::vector<int64_t>& totals() const { return totals_; }

  // The rest is about the lane at the front. There must be one.
  size_t front() const { return heap_[0].lane; }
  bool measured() const { return heap_[0].length != kUnmeasured; }
  // Sets the length of its next row.
  void Measure(int64_t length) { Reschedule(length); }
  // Passes the row that was measured, and returns its length.
  int64_t Give() {
    const int64_t length = heap_[0].length;
    totals_[front()] += length;
    Reschedule(kUnmeasured);
    return length;
  }
  void RemoveFront() {
    std::ranges::pop_heap(heap_, IsLater);
    heap_.pop_back();
  }

 private:
  static constexpr uint64_t kPhases = 1024;
  static constexpr int64_t kUnmeasured = -1;

  struct Entry {
    double time = 0;  // Of the next row. Until it is measured, of its start.
    uint64_t key = 0;
    size_t lane = 0;
    uint64_t phase = 0;
    double scale = 0;
    int64_t length = kUnmeasured;
  };

  static bool IsLater(const Entry& a, const Entry& b) {
    return std::tie(a.time, a.key, a.lane) > std::tie(b.time, b.key, b.lane);
  }

  // One multiplication of doubles and no sum, so that no compiler can fuse
  // anything, and every machine rounds alike.
  void SetTime(Entry& entry) const {
    const uint64_t place = totals_[entry.lane] * kPhases +
                           std::max<int64_t>(entry.length, 0) * entry.phase;
    entry.time = static_cast<double>(place) * entry.scale;
  }

  void Reschedule(int64_t length) {
    std::ranges::pop_heap(heap_, IsLater);
    heap_.back().length = length;
    SetTime(heap_.back());
    std::ranges::push_heap(heap_, IsLater);
  }

  std::vector<int64_t> totals_;
  std::vector<Entry> heap_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_ORDER_LENGTH_SCHEDULE_H_
