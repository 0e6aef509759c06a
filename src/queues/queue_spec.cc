#include <algorithm>
#include <array>
#include <limits>

#include "src/base/fail.h"
#include "src/data/tensors.h"
#include "src/queues/queue_resource.h"

namespace pipeline::internal {
namespace {

// TensorFlow stores "no limit" as the largest int32.
int64_t CanonicalCapacity(int64_t capacity) {
  return capacity < 0 ? std::numeric_limits<int32_t>::max() : capacity;
}

bool Compatible(const Shape& a, const Shape& b) {
  return std::ranges::equal(
      a, b, [](int64_t x, int64_t y) { return x < 0 || y < 0 || x == y; });
}

bool SamePadding(const QueueSpec& a, const QueueSpec& b) {
  const auto value = [](const QueueSpec& spec, size_t i) {
    return spec.padding_values.empty()
               ? Tensor(spec.dtypes[i], {})
               : ScalarToTensor(spec.padding_values[i], spec.dtypes[i]);
  };
  for (size_t i = 0; i < a.dtypes.size(); ++i) {
    if (value(a, i) != value(b, i)) return false;
  }
  return true;
}

}  // namespace

std::string QueueSpec::TypeName() const {
  static constexpr std::array kNames = {"FIFOQueue", "PaddingFIFOQueue",
                                        "RandomShuffleQueue", "PriorityQueue"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string QueueSpec::ToString() const {
  std::string text =
      fmt::format("{}(dtypes=[{}], shapes=[{}], capacity={}", TypeName(),
                  Join(dtypes, DTypeName), Join(shapes, ShapeString), capacity);
  if (!padding_values.empty()) {
    text += ", padding_values=[" + Join(padding_values, ScalarString) + "]";
  }
  if (kind == Kind::kShuffle) {
    text += fmt::format(", min_after_dequeue={}, seed={}, seed2={}",
                        min_after_dequeue, seed, seed2);
  }
  return text + ")";
}

void QueueSpec::Check() const {
  CheckResourceNames(container, shared_name);
  if (dtypes.empty() && kind != Kind::kPriority) {
    FailArgument("A queue needs at least one dtype.");
  }
  if (!shapes.empty() && shapes.size() != dtypes.size()) {
    FailArgument("There are {} dtypes but {} shapes.", dtypes.size(),
                 shapes.size());
  }
  const int64_t min_size = kind == Kind::kPadding ? -1 : 0;
  for (const Shape& shape : shapes) {
    if (!shape.empty() && std::ranges::min(shape) < min_size) {
      FailArgument(
          "The shape {} has a negative size. Only a PaddingFIFOQueue takes -1, "
          "for a size that varies.",
          ShapeString(shape));
    }
  }
  if (!padding_values.empty() && padding_values.size() != dtypes.size()) {
    FailArgument("There are {} dtypes but {} padding values.", dtypes.size(),
                 padding_values.size());
  }
  for (size_t i = 0; i < padding_values.size(); ++i) {
    ScalarToTensor(padding_values[i], dtypes[i]);
  }
  if (kind == Kind::kShuffle &&
      (min_after_dequeue < 0 ||
       (capacity >= 0 && min_after_dequeue >= capacity))) {
    FailArgument(
        "min_after_dequeue is {}, but must be at least 0 and less than the "
        "capacity, {}.",
        min_after_dequeue, capacity);
  }
}

bool QueueSpec::Satisfies(const QueueSpec& asked) const {
  const bool any_seed = asked.seed == 0 && asked.seed2 == 0;
  return kind == asked.kind && dtypes == asked.dtypes &&
         CanonicalCapacity(capacity) == CanonicalCapacity(asked.capacity) &&
         std::ranges::equal(shapes, asked.shapes, Compatible) &&
         SamePadding(*this, asked) &&
         min_after_dequeue == asked.min_after_dequeue &&
         (any_seed || (seed == asked.seed && seed2 == asked.seed2));
}

}  // namespace pipeline::internal
