// The four kinds' constructors and attributes.

#include <utility>

#include "pipeline/queue.h"
#include "src/base/with.h"
#include "src/queues/queue_resource.h"

namespace pipeline {
namespace {

using internal::QueueResource;
using internal::QueueSpec;
using ShuffleAttrs = RandomShuffleQueueAttrs;

using internal::With;

template <typename Attrs>
QueueSpec SpecOf(QueueSpec::Kind kind, std::vector<DType> dtypes,
                 const Attrs& attrs, std::vector<Scalar> padding_values = {}) {
  QueueSpec spec = {kind,
                    std::move(dtypes),
                    attrs.capacity,
                    attrs.shapes,
                    attrs.container,
                    attrs.shared_name,
                    std::move(padding_values)};
  if constexpr (std::is_same_v<Attrs, ShuffleAttrs>) {
    spec.min_after_dequeue = attrs.min_after_dequeue;
    spec.seed = attrs.seed;
    spec.seed2 = attrs.seed2;
  }
  return spec;
}

}  // namespace

QueueAttrs QueueAttrs::Capacity(int64_t value) const {
  return With(*this, &QueueAttrs::capacity, value);
}
QueueAttrs QueueAttrs::Shapes(std::vector<Shape> value) const {
  return With(*this, &QueueAttrs::shapes, std::move(value));
}
QueueAttrs QueueAttrs::Container(std::string value) const {
  return With(*this, &QueueAttrs::container, std::move(value));
}
QueueAttrs QueueAttrs::SharedName(std::string value) const {
  return With(*this, &QueueAttrs::shared_name, std::move(value));
}

ShuffleAttrs ShuffleAttrs::Capacity(int64_t value) const {
  return With(*this, &Self::capacity, value);
}
ShuffleAttrs ShuffleAttrs::Shapes(std::vector<Shape> value) const {
  return With(*this, &Self::shapes, std::move(value));
}
ShuffleAttrs ShuffleAttrs::MinAfterDequeue(int64_t value) const {
  return With(*this, &Self::min_after_dequeue, value);
}
ShuffleAttrs ShuffleAttrs::Seed(int64_t value) const {
  return With(*this, &Self::seed, value);
}
ShuffleAttrs ShuffleAttrs::Seed2(int64_t value) const {
  return With(*this, &Self::seed2, value);
}
ShuffleAttrs ShuffleAttrs::Container(std::string value) const {
  return With(*this, &Self::container, std::move(value));
}
ShuffleAttrs ShuffleAttrs::SharedName(std::string value) const {
  return With(*this, &Self::shared_name, std::move(value));
}

FIFOQueue::FIFOQueue(std::vector<DType> dtypes, const Attrs& attrs,
                     const Location& at)
    : QueueWith(QueueResource::Get(
          SpecOf(QueueSpec::Kind::kFifo, std::move(dtypes), attrs), at)) {}

PaddingFIFOQueue::PaddingFIFOQueue(std::vector<DType> dtypes,
                                   const Attrs& attrs,
                                   std::vector<Scalar> padding_values,
                                   const Location& at)
    : QueueWith(QueueResource::Get(
          SpecOf(QueueSpec::Kind::kPadding, std::move(dtypes), attrs,
                 std::move(padding_values)),
          at)) {}

PriorityQueue::PriorityQueue(std::vector<DType> dtypes, const Attrs& attrs,
                             const Location& at)
    : QueueWith(QueueResource::Get(
          SpecOf(QueueSpec::Kind::kPriority, std::move(dtypes), attrs), at)) {}

RandomShuffleQueue::RandomShuffleQueue(std::vector<DType> dtypes,
                                       const Attrs& attrs, const Location& at)
    : QueueWith(QueueResource::Get(
          SpecOf(QueueSpec::Kind::kShuffle, std::move(dtypes), attrs), at)) {}

}  // namespace pipeline
