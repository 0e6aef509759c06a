// A way for several ranks to share one stream without speaking to each other.

#ifndef PIPELINE_BASE_STREAM_SLICE_H_
#define PIPELINE_BASE_STREAM_SLICE_H_

#include <cstdint>

#include "src/base/random.h"

namespace pipeline::internal {

// Multiples of the golden ratio spread a stream's items evenly over an
// interval. A slice is a part of that interval, so it can be divided again at
// any time.
struct StreamSlice {
  static constexpr int64_t kWhole = int64_t{1} << 30;

  int32_t from = 0;
  int32_t to = kWhole;

  int64_t width() const { return to - from; }
  bool whole() const { return width() == kWhole; }
  bool Has(uint64_t item) const {
    const auto place = static_cast<int32_t>((item * kGoldenRatio) >> 34);
    return place >= from && place < to;
  }
};

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_STREAM_SLICE_H_
