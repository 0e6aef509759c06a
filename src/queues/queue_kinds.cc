// The constructors of the four kinds of queue.

#include <utility>

#include "pipeline/queue.h"
#include "src/queues/queue_resource.h"

namespace pipeline {
namespace {

using internal::QueueResource;
using internal::QueueSpec;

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
  if constexpr (std::is_same_v<Attrs, RandomShuffleQueueAttrs>) {
    spec.min_after_dequeue = attrs.min_after_dequeue;
    spec.seed = attrs.seed;
    spec.seed2 = attrs.seed2;
  }
  return spec;
}

}  // namespace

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
