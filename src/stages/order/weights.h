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
#include <vector>

#include "src/base/fail.h"
#include "src/base/random.h"

namespace pipeline::internal {

class Weights {
 public:
  explicit Weights(const std::vector<double>& weights) : given_(weights) {
    double sum = 0;
    for (const double weight : weights) sum += weight >= 0 ? weight : NAN;
    if (!std::isfinite(sum) || sum == 0) {
      FailArgument("The weights {} must be finite, not negative and not all 0.",
                   ToString());
    }
    sum_ = sum;
    uint64_t total = 0;
    for (const double weight : weights) {
      total += static_cast<uint64_t>(std::ceil(weight / sum * 0x1p40));
      ends_.push_back(total);
    }
  }

  bool Has(size_t index) const { return WidthOf(index) > 0; }
  bool empty() const { return ends_.back() == 0; }
  double ShareOf(size_t index) const { return given_[index] / sum_; }
  // Keeps it from being drawn again.
  void Remove(size_t index) {
    const uint64_t width = WidthOf(index);
    for (size_t i = index; i < ends_.size(); ++i) ends_[i] -= width;
  }

  // There must be some weight left.
  size_t Draw(uint64_t key, uint64_t counter) const {
    const uint64_t point = RandomBelow(key, counter, ends_.back());
    return std::ranges::upper_bound(ends_, point) - ends_.begin();
  }

  std::string ToString() const {
    return fmt::format("[{}]", Join(given_, [](double weight) {
                         return fmt::to_string(weight);
                       }));
  }

 private:
  uint64_t WidthOf(size_t index) const {
    return ends_[index] - (index > 0 ? ends_[index - 1] : 0);
  }

  std::vector<double> given_;
  double sum_ = 0;
  std::vector<uint64_t> ends_;  // Of the ranges that a draw can fall in.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_ORDER_WEIGHTS_H_
