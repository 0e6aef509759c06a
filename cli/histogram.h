#ifndef PIPELINE_CLI_HISTOGRAM_H_
#define PIPELINE_CLI_HISTOGRAM_H_

#include <cstdint>
#include <map>

namespace pipeline::cli {

// The distribution of any number of lengths, in bounded memory.
class Histogram {
 public:
  void Add(int64_t length);

  int64_t count() const { return count_; }
  int64_t total() const { return total_; }

  // These need count() > 0.
  int64_t min() const { return min_; }
  int64_t max() const { return max_; }
  double mean() const {
    return static_cast<double>(total_) / static_cast<double>(count_);
  }
  // The least length that `percent` of the lengths do not exceed. Exact up to
  // 1,024, and at most 0.2% too low beyond.
  int64_t Percentile(int percent) const;

 private:
  std::map<int64_t, int64_t> buckets_;  // Counts, by smallest length.
  int64_t count_ = 0;
  int64_t total_ = 0;
  int64_t min_ = INT64_MAX;
  int64_t max_ = 0;
};

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_HISTOGRAM_H_
