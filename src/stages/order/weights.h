// Random choices in given proportions, in integers so that every machine
// agrees.

#ifndef PIPELINE_STAGES_ORDER_WEIGHTS_H_
#define PIPELINE_STAGES_ORDER_WEIGHTS_H_

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/engine/resume/history.h"

namespace pipeline::internal {

class Weights {
 public:
  explicit Weights(const std::vector<double>& weights) : given_(weights) {
    for (const double weight : weights) sum_ += weight >= 0 ? weight : NAN;
    if (!std::isfinite(sum_) || sum_ == 0) {
      FailArgument("The weights {} must be finite, not negative and not all 0.",
                   ToString());
    }
    ranges_ = MixWeights::Of(weights);
    SumWidths();
  }
  // Those of an earlier era.
  explicit Weights(MixWeights ranges)
      : given_(ranges.widths.begin(), ranges.widths.end()),
        ranges_(std::move(ranges)) {
    SumWidths();
    sum_ = std::max(static_cast<double>(ends_.back()), 1.0);
  }

  int64_t WidthOf(size_t index) const { return ranges_.widths[index]; }
  bool Has(size_t index) const { return WidthOf(index) > 0; }
  bool empty() const { return ends_.back() == 0; }
  double ShareOf(size_t index) const { return given_[index] / sum_; }
  // Keeps it from being drawn again.
  void Remove(size_t index) {
    ranges_.widths[index] = 0;
    SumWidths();
  }

  // There must be some weight left.
  size_t Draw(uint64_t key, uint64_t counter) const {
    const uint64_t point = RandomBelow(key, counter, ends_.back());
    return ranges_
        .order[std::ranges::upper_bound(ends_, point) - ends_.begin()];
  }

  std::string ToString() const {
    return fmt::format("[{}]", Join(given_, [](double weight) {
                         return fmt::to_string(weight);
                       }));
  }

 private:
  void SumWidths() {
    ends_.resize(ranges_.order.size());
    uint64_t total = 0;
    for (size_t i = 0; i < ends_.size(); ++i)
      ends_[i] = total += WidthOf(ranges_.order[i]);
  }

  std::vector<double> given_;
  double sum_ = 0;
  MixWeights ranges_;
  std::vector<uint64_t> ends_;  // Of the ranges that a draw can fall in.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_ORDER_WEIGHTS_H_
