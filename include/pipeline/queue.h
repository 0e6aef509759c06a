// TensorFlow's queues of tensor tuples.
//
// A Queue is a handle: copies refer to one queue. Any number of threads may
// call it at once, and waiting calls are served in the order of their arrival.
// A queue shares the tensors that it is given: do not write to them afterwards.

#ifndef PIPELINE_QUEUE_H_
#define PIPELINE_QUEUE_H_

#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/dtype.h"
#include "pipeline/graph.h"
#include "pipeline/location.h"
#include "pipeline/tensor.h"

namespace pipeline {

namespace internal {
class QueueResource;
struct Access;
}  // namespace internal

// When a call gives up. One that does leaves the queue as it was.
struct Wait {
  // Then it throws DeadlineExceeded.
  std::optional<std::chrono::nanoseconds> timeout{};
  // Then it throws Cancelled.
  std::stop_token stop{};
  // Called every 50 ms of waiting, with no lock held. If it throws, the call
  // gives up with that exception.
  std::function<void()> poll{};
};

struct DequeueOptions {
  // After the components, adds an int64 tensor for each one whose shape varies:
  // its true sizes, as [n], or [n, k] for k variable axes.
  bool lengths = false;
  // Where numbers are padded and delivered; strings stay on the CPU. A GPU that
  // cannot be used is a FailedPrecondition. See Tensor::UseOnStream().
  Device device{};
  // A batch that would take more once padded is a ResourceExhausted, and its
  // elements stay in the queue.
  int64_t max_batch_bytes = int64_t{8} << 30;
};

struct CloseOptions {
  // Waiting enqueues throw Cancelled, instead of being waited for.
  bool cancel_pending_enqueues = false;
};

class Queue {
 public:
  // Throw InvalidArgument if the tuple does not fit, and Cancelled if the
  // queue is closed.
  void Enqueue(Tuple element, const Wait& wait = {});
  // Cuts each component along its first axis. The elements enter as room
  // appears. On giving up it takes them all back; if a consumer already has
  // one, it succeeds instead, and the rest enter beyond the capacity.
  void EnqueueMany(const Tuple& elements, const Wait& wait = {});

  // Return nothing if the queue is closed and has too few elements, or throw
  // the error that it was closed with.
  std::optional<Tuple> Dequeue(const Wait& wait = {});
  // Exactly `n` elements, stacked. Needs the attribute `shapes`.
  std::optional<Tuple> DequeueMany(int64_t n, const Wait& wait = {},
                                   const DequeueOptions& options = {});
  // Likewise, but a closed queue gives its last few.
  std::optional<Tuple> DequeueUpTo(int64_t n, const Wait& wait = {},
                                   const DequeueOptions& options = {});

  // Forms that never wait: false, or nothing, where the call would have.
  // IsClosed() tells the end from a delay.
  bool TryEnqueue(Tuple element);
  bool TryEnqueueMany(const Tuple& elements);
  std::optional<Tuple> TryDequeue();
  std::optional<Tuple> TryDequeueMany(int64_t n,
                                      const DequeueOptions& options = {});
  // Whatever is there now, up to `n`.
  std::optional<Tuple> TryDequeueUpTo(int64_t n,
                                      const DequeueOptions& options = {});

  // Waits for earlier enqueues, unless it cancels them. Without cancelling, it
  // throws Cancelled on a closed queue.
  void Close(const CloseOptions& options = {}, const Wait& wait = {});
  // Cancels waiting enqueues. Consumers get the elements that remain, and then
  // `error`. The first error stays.
  void CloseWithError(std::exception_ptr error);

  // Leaves out elements that a waiting DequeueMany has claimed.
  int64_t Size() const;
  bool IsClosed() const;

  const std::vector<DType>& dtypes() const;
  const std::vector<Shape>& shapes() const;
  // The op's name, such as "FIFOQueue_1".
  const std::string& name() const;
  // The record of its making. All who share it get that of its first maker.
  GraphOpCreation creation() const;

 protected:
  explicit Queue(std::shared_ptr<internal::QueueResource> resource)
      : resource_(std::move(resource)) {}

 private:
  friend struct internal::Access;

  std::shared_ptr<internal::QueueResource> resource_;
};

// Each kind's Attrs takes designated initializers, or TensorFlow's chain of
// setters:
//
//   PaddingFIFOQueue a(dtypes, {.capacity = 8, .shapes = {{-1}}});
//   PaddingFIFOQueue b(dtypes, PaddingFIFOQueue::Capacity(8).Shapes({{-1}}));
//
// capacity: the most elements held; negative means no limit.
// shapes: none, or one per component. Without them, elements may have any
//   shapes, but leave only one at a time.
// container, shared_name: see <pipeline/resources.h>.
struct QueueAttrs {
  int64_t capacity = -1;
  std::vector<Shape> shapes{};
  std::string container{};
  std::string shared_name{};

  [[nodiscard]] QueueAttrs Capacity(int64_t value) const;
  [[nodiscard]] QueueAttrs Shapes(std::vector<Shape> value) const;
  [[nodiscard]] QueueAttrs Container(std::string value) const;
  [[nodiscard]] QueueAttrs SharedName(std::string value) const;
};

namespace internal {

// Gives a kind of queue the static functions that start a chain of setters.
template <typename A>
class QueueWith : public Queue {
 public:
  using Attrs = A;

  static Attrs Capacity(int64_t value) { return Attrs().Capacity(value); }
  static Attrs Shapes(std::vector<Shape> value) {
    return Attrs().Shapes(std::move(value));
  }
  static Attrs Container(std::string value) {
    return Attrs().Container(std::move(value));
  }
  static Attrs SharedName(std::string value) {
    return Attrs().SharedName(std::move(value));
  }

 protected:
  using Queue::Queue;
};

}  // namespace internal

// First in, first out.
class FIFOQueue : public internal::QueueWith<QueueAttrs> {
 public:
  explicit FIFOQueue(std::vector<DType> dtypes, const Attrs& attrs = {},
                     const Location& at = Location::Current());
};

// Likewise, but a size of -1 in `shapes` may vary, and DequeueMany pads it to
// the batch's largest.
class PaddingFIFOQueue : public internal::QueueWith<QueueAttrs> {
 public:
  // `padding_values`: none, for zeros and empty strings, or one per component.
  explicit PaddingFIFOQueue(std::vector<DType> dtypes, const Attrs& attrs = {},
                            std::vector<Scalar> padding_values = {},
                            const Location& at = Location::Current());
};

// Lowest priority first, and equal ones in order of arrival. Tuples begin with
// an int64 scalar, the priority, which `dtypes` and `shapes` leave out.
class PriorityQueue : public internal::QueueWith<QueueAttrs> {
 public:
  explicit PriorityQueue(std::vector<DType> dtypes, const Attrs& attrs = {},
                         const Location& at = Location::Current());
};

struct RandomShuffleQueueAttrs {
  int64_t capacity = -1;
  std::vector<Shape> shapes{};
  // How many elements stay behind until the queue is closed.
  int64_t min_after_dequeue = 0;
  // If both are 0, the order differs from run to run.
  int64_t seed = 0;
  int64_t seed2 = 0;
  std::string container{};
  std::string shared_name{};

  using Self = RandomShuffleQueueAttrs;
  [[nodiscard]] Self Capacity(int64_t value) const;
  [[nodiscard]] Self Shapes(std::vector<Shape> value) const;
  [[nodiscard]] Self MinAfterDequeue(int64_t value) const;
  [[nodiscard]] Self Seed(int64_t value) const;
  [[nodiscard]] Self Seed2(int64_t value) const;
  [[nodiscard]] Self Container(std::string value) const;
  [[nodiscard]] Self SharedName(std::string value) const;
};

// Any of the elements held, with equal chances.
class RandomShuffleQueue : public internal::QueueWith<RandomShuffleQueueAttrs> {
 public:
  explicit RandomShuffleQueue(std::vector<DType> dtypes,
                              const Attrs& attrs = {},
                              const Location& at = Location::Current());

  static Attrs MinAfterDequeue(int64_t value) {
    return Attrs().MinAfterDequeue(value);
  }
  static Attrs Seed(int64_t value) { return Attrs().Seed(value); }
  static Attrs Seed2(int64_t value) { return Attrs().Seed2(value); }
};

}  // namespace pipeline

#endif  // PIPELINE_QUEUE_H_
