#include <algorithm>
#include <cmath>

#include "kernels/resize.h"

namespace pipeline::internal {
namespace {

// A triangle around each output's centre, in the input's coordinates.
class Triangle {
 public:
  Triangle(int64_t from, int64_t to)
      : from_(from),
        step_(static_cast<double>(from) / static_cast<double>(to)),
        radius_(std::max(step_, 1.0)) {}

  // The inputs whose centres lie under it.
  Interval Under(int64_t output) const {
    const double centre = Centre(output) + 0.5;
    const auto begin = std::max<int64_t>(centre - radius_, 0);
    const auto end = std::min<int64_t>(centre + radius_, from_);
    return {begin, end - begin};
  }

  double Height(int64_t output, int64_t input) const {
    const double distance = static_cast<double>(input) + 0.5 - Centre(output);
    return std::max(radius_ - std::abs(distance), 0.0);
  }

 private:
  double Centre(int64_t output) const {
    return (static_cast<double>(output) + 0.5) * step_;
  }

  int64_t from_;
  double step_;
  double radius_;
};

}  // namespace

Interval Taps::Support(int64_t from, int64_t to, Interval wanted) {
  const Triangle triangle(from, to);
  const int64_t begin = triangle.Under(wanted.begin).begin;
  return {begin, triangle.Under(wanted.end() - 1).end() - begin};
}

Taps::Taps(int64_t from, int64_t to, Interval wanted) : first_(wanted.size) {
  const Triangle triangle(from, to);
  const Interval support = Support(from, to, wanted);
  inputs_ = support.size;
  // One count for all, so that the kernel's branches are predictable.
  for (int64_t output = wanted.begin; output < wanted.end(); ++output) {
    count_ = std::max<size_t>(count_, triangle.Under(output).size);
  }
  const size_t stride = count_ + count_ % 2;
  weights_.resize(outputs() * stride);

  for (int64_t i = 0; i < wanted.size; ++i) {
    const int64_t output = wanted.begin + i;
    const Interval under = triangle.Under(output);
    const size_t offset = under.begin - support.begin;
    first_[i] = std::min(offset, inputs_ - count_);
    int16_t* weight = &weights_[i * stride + offset - first_[i]];
    double total = 0;
    for (int64_t input = under.begin; input < under.end(); ++input) {
      total += triangle.Height(output, input);
    }
    // Rounding the running sum makes the weights add up exactly, so that a flat
    // area keeps its value.
    const double half_units = (2 << kBits) / total;
    double sum = 0;
    int given = 0;
    for (int64_t input = under.begin; input < under.end(); ++input) {
      sum += triangle.Height(output, input);
      const int due = (static_cast<int>(sum * half_units) + 1) / 2;
      *weight++ = static_cast<int16_t>(due - given);
      given = due;
    }
  }
}

}  // namespace pipeline::internal
