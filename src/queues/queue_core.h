// The one implementation of capacity, waiting and closing, behind every kind of
// queue. It never blocks, and never touches payload: a call that cannot finish
// becomes a Request, which a later call completes.

#ifndef PIPELINE_QUEUES_QUEUE_CORE_H_
#define PIPELINE_QUEUES_QUEUE_CORE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "src/queues/store.h"

namespace pipeline::internal {

struct Request {
  enum class Kind : uint8_t {
    kEnqueue,
    kClose,  // Waits behind the enqueues.
    kDequeue,
    kWatch,  // Waits until a dequeue of one element would not; takes nothing.
  };
  enum class Result : uint8_t { kDone, kClosed, kGaveUp };

  Kind kind = Kind::kWatch;
  Run run{};                 // To enqueue: what has not entered yet.
  size_t entered = 0;        // How many elements have entered.
  size_t count = 1;          // To dequeue.
  bool allow_fewer = false;  // Once the queue is closed.
  // A watch also ends once dequeues() differs from this, or at once if unset.
  std::optional<uint64_t> dequeues{};
  // Called once, with no lock held, when the results below are set.
  std::function<void()> on_finish{};

  Result result = Result::kDone;
  Runs runs{};
};
using RequestPtr = std::shared_ptr<Request>;

// Thread-safe.
class QueueCore {
 public:
  // `keep` elements stay behind until the queue is closed.
  QueueCore(std::unique_ptr<Store> store, int64_t capacity, size_t keep);

  // These never wait, and never overtake a waiting request. `run` is moved from
  // only on success.
  bool TryEnqueue(Run& run);
  std::optional<Run> TryDequeue();
  // Takes from `min_count` to `max_count` elements, or none.
  Runs TryDequeue(size_t min_count, size_t max_count);

  // The request may finish before this returns.
  void Start(const RequestPtr& request);
  // Finishes the request now, if it has not finished, and undoes its effects.
  // An enqueue that consumers have begun to take is completed instead.
  void GiveUp(const RequestPtr& request);
  // Puts dequeued elements back at the front.
  void PutBack(Runs runs);

  // Closes at once, ahead of waiting enqueues.
  void Cancel(std::exception_ptr error);

  size_t size() const;
  bool closed() const;
  // How many times elements have been taken.
  uint64_t dequeues() const;
  // What it was closed with, if anything.
  std::exception_ptr error() const;

 private:
  using Lock = std::unique_lock<std::mutex>;
  using WaitList = std::deque<RequestPtr>;

  size_t Claim() const;
  size_t Room() const;
  size_t Available() const;
  void Push(Run&& run);
  Runs Pop(size_t count);
  bool Advance(Request& request);
  WaitList& WaitListOf(const Request& request);
  // Serves the requests that can be served, and unlocks.
  void Serve(Lock& lock, std::vector<RequestPtr> finished = {});
  void ServeIfAny(Lock& lock) {
    if (waiting_ > 0) Serve(lock);
  }

  const std::unique_ptr<Store> store_;
  const size_t capacity_;
  const size_t keep_;

  mutable std::mutex mutex_;
  size_t size_ = 0;
  bool closed_ = false;
  std::exception_ptr error_;
  uint64_t tickets_ = 0;
  uint64_t dequeues_ = 0;
  WaitList producers_;
  WaitList consumers_;
  WaitList watchers_;
  size_t waiting_ = 0;  // The length of all three lists.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_QUEUES_QUEUE_CORE_H_
