#include "cli/histogram.h"

#include <algorithm>
#include <bit>

namespace pipeline::cli {

void Histogram::Add(int64_t length) {
  constexpr int kBitsKept = 10;
  const int bits = 64 - std::countl_zero(static_cast<uint64_t>(length));
  const int dropped = std::max(0, bits - kBitsKept);
  ++buckets_[length >> dropped << dropped];
  ++count_;
  total_ += length;
  min_ = std::min(min_, length);
  max_ = std::max(max_, length);
}

int64_t Histogram::Percentile(int percent) const {
  int64_t seen = 0;
  for (const auto& [length, count] : buckets_) {
    seen += count;
    if (seen * 100 >= count_ * percent) return std::max(length, min_);
  }
  return max_;
}

}  // namespace pipeline::cli
