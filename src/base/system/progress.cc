#include "src/base/system/progress.h"

#include <array>
#include <atomic>

namespace pipeline::internal {
namespace {

struct ProgressSums {
  std::atomic<int64_t> bytes = 0;
  std::atomic<int64_t> total_bytes = 0;
  std::atomic<int64_t> elements = 0;
};

ProgressSums& SumsOf(SlowWork work) {
  static constinit std::array<ProgressSums, 2> sums;
  return sums[static_cast<size_t>(work)];
}

}  // namespace

void ProgressReport::Set(const Progress& now) {
  ProgressSums& sums = SumsOf(work_);
  sums.bytes += now.bytes - latest_.bytes;
  sums.total_bytes += now.total_bytes - latest_.total_bytes;
  sums.elements += now.elements - latest_.elements;
  latest_ = now;
}

Progress ProgressOf(SlowWork work) {
  const ProgressSums& sums = SumsOf(work);
  return {sums.bytes, sums.total_bytes, sums.elements};
}

}  // namespace pipeline::internal
