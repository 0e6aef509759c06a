// Random choices in given proportions, in integers so that every machine
// agrees.

#ifndef PIPELINE_STAGES_WEIGHTS_H_
#define PIPELINE_STAGES_WEIGHTS_H_

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "src/core/fail.h"
#include "src/core/random.h"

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
    for (const double weight : weights) {
      total_ += shares_.emplace_back(
          static_cast<uint64_t>(std::ceil(weight / sum * 0x1p40)));
    }
  }

  size_t size() const { return shares_.size(); }
  bool Has(size_t index) const { return shares_[index] > 0; }
  bool empty() const { return total_ == 0; }
  double ShareOf(size_t index) const {
    return given_[index] / std::reduce(given_.begin(), given_.end());
  }
  // It is not drawn again.
  void Remove(size_t index) { total_ -= std::exchange(shares_[index], 0); }

  // There must be some weight left.
  size_t Draw(uint64_t key, uint64_t counter) const {
    uint64_t point = RandomBelow(key, counter, total_);
    size_t index = 0;
    while (point >= shares_[index]) point -= shares_[index++];
    return index;
  }

  std::string ToString() const {
    return fmt::format("[{}]", Join(given_, [](double weight) {
                         return fmt::format("{}", weight);
                       }));
  }

 private:
  std::vector<double> given_;
  std::vector<uint64_t> shares_;
  uint64_t total_ = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_WEIGHTS_H_
