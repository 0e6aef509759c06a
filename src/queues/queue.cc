#include "pipeline/queue.h"

#include <utility>

#include "src/base/fail.h"
#include "src/queues/blocking.h"
#include "src/queues/queue_resource.h"

namespace pipeline {
namespace {

using internal::QueueResource;
using internal::QueueSpec;
using internal::Request;
using internal::Run;
using internal::Runs;

// Returns what the request dequeued, which is nothing if the queue was closed.
Runs Await(QueueResource& queue, Request&& wanted, const Wait& wait) {
  const auto request = std::make_shared<Request>(std::move(wanted));
  internal::Waiter(wait).Await(queue.core(), request, queue.info());
  queue.ThrowIfClosed(*request);
  return std::move(request->runs);
}

void Put(QueueResource& queue, Run&& run, const Wait& wait) {
  if (run.size() == 0 || queue.core().TryEnqueue(run)) return;
  Await(queue, {.kind = Request::Kind::kEnqueue, .run = std::move(run)}, wait);
}

bool TryPut(QueueResource& queue, Run&& run) {
  if (run.size() == 0 || queue.core().TryEnqueue(run)) return true;
  if (queue.core().closed()) {
    queue.ThrowIfClosed(
        {.kind = Request::Kind::kEnqueue, .result = Request::Result::kClosed});
  }
  return false;
}

std::optional<Tuple> TakeMany(QueueResource& queue, int64_t n, bool allow_fewer,
                              const Wait& wait, const DequeueOptions& options) {
  queue.CheckDequeueMany(n, options);
  const auto count = static_cast<size_t>(n);
  Runs runs = queue.core().TryDequeue(count, count);
  if (runs.empty() && count > 0) {
    runs = Await(queue,
                 {.kind = Request::Kind::kDequeue,
                  .count = count,
                  .allow_fewer = allow_fewer},
                 wait);
    if (runs.empty()) return std::nullopt;
  }
  return queue.Stack(std::move(runs), options);
}

// Empty if too few are there. It reads the error first: if there is one, the
// queue was closed before the attempt, and no more will come.
Runs TryTake(QueueResource& queue, size_t min_count, size_t max_count) {
  const std::exception_ptr error = queue.core().error();
  Runs runs = queue.core().TryDequeue(min_count, max_count);
  if (runs.empty() && error && max_count > 0) std::rethrow_exception(error);
  return runs;
}

std::optional<Tuple> TryTakeMany(QueueResource& queue, int64_t min_count,
                                 int64_t max_count,
                                 const DequeueOptions& options) {
  queue.CheckDequeueMany(max_count, options);
  Runs runs = TryTake(queue, min_count, max_count);
  if (runs.empty() && max_count > 0) return std::nullopt;
  return queue.Stack(std::move(runs), options);
}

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

void Queue::Enqueue(Tuple element, const Wait& wait) {
  Put(*resource_, resource_->ElementRun(std::move(element)), wait);
}

void Queue::EnqueueMany(const Tuple& elements, const Wait& wait) {
  Put(*resource_, resource_->StackRun(elements), wait);
}

std::optional<Tuple> Queue::Dequeue(const Wait& wait) {
  if (std::optional<Run> run = resource_->core().TryDequeue()) {
    return resource_->Single(*std::move(run));
  }
  Runs runs = Await(*resource_, {.kind = Request::Kind::kDequeue}, wait);
  if (runs.empty()) return std::nullopt;
  return resource_->Single(std::move(runs[0]));
}

std::optional<Tuple> Queue::DequeueMany(int64_t n, const Wait& wait,
                                        const DequeueOptions& options) {
  return TakeMany(*resource_, n, false, wait, options);
}

std::optional<Tuple> Queue::DequeueUpTo(int64_t n, const Wait& wait,
                                        const DequeueOptions& options) {
  return TakeMany(*resource_, n, true, wait, options);
}

bool Queue::TryEnqueue(Tuple element) {
  return TryPut(*resource_, resource_->ElementRun(std::move(element)));
}

bool Queue::TryEnqueueMany(const Tuple& elements) {
  return TryPut(*resource_, resource_->StackRun(elements));
}

std::optional<Tuple> Queue::TryDequeue() {
  Runs runs = TryTake(*resource_, 1, 1);
  if (runs.empty()) return std::nullopt;
  return resource_->Single(std::move(runs[0]));
}

std::optional<Tuple> Queue::TryDequeueMany(int64_t n,
                                           const DequeueOptions& options) {
  return TryTakeMany(*resource_, n, n, options);
}

std::optional<Tuple> Queue::TryDequeueUpTo(int64_t n,
                                           const DequeueOptions& options) {
  return TryTakeMany(*resource_, 1, n, options);
}

void Queue::Close(const CloseOptions& options, const Wait& wait) {
  if (options.cancel_pending_enqueues) return resource_->core().Cancel(nullptr);
  Await(*resource_, {.kind = Request::Kind::kClose}, wait);
}

void Queue::CloseWithError(std::exception_ptr error) {
  resource_->core().Cancel(std::move(error));
}

int64_t Queue::Size() const {
  return static_cast<int64_t>(resource_->core().size());
}

bool Queue::IsClosed() const { return resource_->core().closed(); }

const std::vector<DType>& Queue::dtypes() const {
  return resource_->spec().dtypes;
}

const std::vector<Shape>& Queue::shapes() const {
  return resource_->spec().shapes;
}

const std::string& Queue::name() const { return resource_->info().name; }

GraphOpCreation Queue::creation() const { return resource_->info().Creation(); }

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
