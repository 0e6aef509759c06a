// Resizing and blurring of 8-bit pixels. A filter is widened when shrinking, so
// that nothing aliases. It computes in integers, so every CPU gives the same
// bytes, and a part of the result equals that part of the whole.

#ifndef PIPELINE_KERNELS_RESIZE_H_
#define PIPELINE_KERNELS_RESIZE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "src/base/system/process.h"
#include "src/data/buffer_pool.h"

namespace pipeline::internal {

// Some consecutive rows or columns.
struct Interval {
  int64_t begin = 0;
  int64_t size = 0;

  int64_t end() const { return begin + size; }
  bool operator==(const Interval&) const = default;
};

// The one of `size` places that is at `place`, if mirrors stand at the centres
// of the first and the last: 2 1 [0 1 2 3] 2 1.
inline int64_t Reflect(int64_t place, int64_t size) {
  if (place >= 0 && place < size) return place;
  if (size == 1) return 0;
  const int64_t period = 2 * (size - 1);
  const int64_t phase = (place < 0 ? -place : place) % period;
  return phase < size ? phase : period - phase;
}

// Those of bilinear and of bicubic interpolation.
enum class Filter : uint8_t { kTriangle, kCubic };

// The filter along one axis.
class Taps {
 public:
  static constexpr int kBits = 14;  // An output's weights sum to 1 << kBits.

  // For the `wanted` outputs, when `from` pixels become `to`.
  Taps(Filter filter, int64_t from, int64_t to, Interval wanted);
  // For convolving all of `size` pixels, which are reflected at their ends. The
  // kernel is symmetric, and `weights` go from its centre outwards.
  Taps(std::span<const double> weights, int64_t size);

  // The inputs that the `wanted` outputs depend on.
  static Interval Support(Filter filter, int64_t from, int64_t to,
                          Interval wanted);

  size_t inputs() const { return inputs_; }  // The support's size.
  size_t outputs() const { return first_.size(); }
  // Each output blends count() inputs, from the support's first(output) on.
  size_t count() const { return count_; }
  size_t first(size_t output) const { return first_[output]; }
  // With a zero after an odd count.
  const int16_t* weights(size_t output) const {
    return &weights_[output * (count_ + count_ % 2)];
  }

 private:
  template <typename Kernel>
  void Build(const Kernel& kernel, Interval wanted);

  size_t inputs_ = 0;
  size_t count_ = 0;
  std::vector<size_t> first_;
  std::vector<int16_t> weights_;
};

struct ResizeJob {
  const uint8_t* in = nullptr;  // The first pixel of both supports.
  size_t in_stride = 0;
  size_t channels = 0;
  const Taps& rows;
  const Taps& columns;
  uint8_t* out = nullptr;  // With no gaps between rows.
  // Values are clipped to 8 bits between the two axes. So where a filter
  // overshoots, their order shows in the result.
  bool columns_first = false;
};

// Reads nothing outside the supports.
void ResizePixels(const ResizeJob& job, BufferPool& pool,
                  Simd simd = SimdLevel());

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_RESIZE_H_
