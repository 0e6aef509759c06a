#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/resize.h"

namespace pipeline::internal {
namespace {

// A filter around each output's centre, in the input's coordinates.
class ResizeKernel {
 public:
  ResizeKernel(Filter filter, int64_t from, int64_t to)
      : cubic_(filter == Filter::kCubic),
        from_(from),
        step_(static_cast<double>(from) / static_cast<double>(to)),
        scale_(std::max(step_, 1.0)),
        radius_(cubic_ ? 2 * scale_ : scale_) {}

  // The inputs whose centres lie under it.
  Interval Under(int64_t output) const {
    const double centre = Centre(output) + 0.5;
    const auto begin = std::max<int64_t>(centre - radius_, 0);
    const auto end = std::min<int64_t>(centre + radius_, from_);
    return {begin, end - begin};
  }

  // Writes the height over each of those inputs.
  void Heights(int64_t output, Interval under, double* heights) const {
    const double shrink = 1 / scale_;
    for (int64_t input = under.begin; input < under.end(); ++input) {
      const double distance =
          std::abs(static_cast<double>(input) + 0.5 - Centre(output));
      *heights++ =
          cubic_ ? Cubic(distance * shrink) : std::max(radius_ - distance, 0.0);
    }
  }

 private:
  // Keys's, with a = -1/2.
  static double Cubic(double x) {
    if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? -0.5 * (x - 1) * (x - 2) * (x - 2) : 0;
  }

  double Centre(int64_t output) const {
    return (static_cast<double>(output) + 0.5) * step_;
  }

  bool cubic_;
  int64_t from_;
  double step_;
  double scale_;
  double radius_;
};

// The weight of a place beyond an end goes to its mirror image.
struct ReflectedKernel {
  Interval Under(int64_t output) const {
    const int64_t begin = std::max<int64_t>(output - radius(), 0);
    return {begin, std::min(output + radius() + 1, size) - begin};
  }

  void Heights(int64_t output, Interval under, double* heights) const {
    std::fill_n(heights, under.size, 0.0);
    for (int64_t offset = -radius(); offset <= radius(); ++offset) {
      heights[Reflect(output + offset, size) - under.begin] +=
          weights[std::abs(offset)];
    }
  }

  int64_t radius() const { return std::ssize(weights) - 1; }

  std::span<const double> weights;
  int64_t size;
};

Interval SupportOf(const auto& kernel, Interval wanted) {
  const int64_t begin = kernel.Under(wanted.begin).begin;
  return {begin, kernel.Under(wanted.end() - 1).end() - begin};
}

}  // namespace

template <typename Kernel>
void Taps::Build(const Kernel& kernel, Interval wanted) {
  const Interval support = SupportOf(kernel, wanted);
  inputs_ = support.size;
  first_.resize(wanted.size);
  // One count for all, so that the kernel's branches are predictable.
  for (int64_t output = wanted.begin; output < wanted.end(); ++output) {
    count_ = std::max<size_t>(count_, kernel.Under(output).size);
  }
  const size_t stride = count_ + count_ % 2;
  weights_.resize(outputs() * stride);
  std::vector<double> room(count_);

  for (int64_t i = 0; i < wanted.size; ++i) {
    const Interval under = kernel.Under(wanted.begin + i);
    const size_t offset = under.begin - support.begin;
    first_[i] = std::min(offset, inputs_ - count_);
    int16_t* weight = &weights_[i * stride + offset - first_[i]];
    const std::span heights(room.data(), under.size);
    kernel.Heights(wanted.begin + i, under, heights.data());
    // Rounding the running sum makes the weights add up exactly, so that a flat
    // area keeps its value.
    const double half_units =
        (2 << kBits) / std::accumulate(heights.begin(), heights.end(), 0.0);
    double sum = 0;
    int given = 0;
    for (const double height : heights) {
      sum += height;
      const int due = (static_cast<int>(sum * half_units) + 1) >> 1;
      *weight++ = static_cast<int16_t>(due - given);
      given = due;
    }
  }
}

Taps::Taps(Filter filter, int64_t from, int64_t to, Interval wanted) {
  Build(ResizeKernel(filter, from, to), wanted);
}

Taps::Taps(std::span<const double> weights, int64_t size) {
  Build(ReflectedKernel{weights, size}, {0, size});
}

Interval Taps::Support(Filter filter, int64_t from, int64_t to,
                       Interval wanted) {
  return SupportOf(ResizeKernel(filter, from, to), wanted);
}

}  // namespace pipeline::internal
