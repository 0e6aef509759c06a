// Decides when downloads start, and so bounds their threads and connections.
// All sources of a pass share one. Thread-safe.

#ifndef PIPELINE_IO_REQUEST_QUEUE_H_
#define PIPELINE_IO_REQUEST_QUEUE_H_

#include <atomic>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>

namespace pipeline::internal {

class RequestQueue : public std::enable_shared_from_this<RequestQueue> {
 public:
  class Request {
   public:
    virtual ~Request() = default;
    // Keeps it from starting, if it has not started yet.
    void Withdraw() { taken_ = true; }

   private:
    friend class RequestQueue;

    // One of these is called. Neither throws.
    virtual void Run() = 0;
    virtual void FailToStart(std::exception_ptr error) = 0;

    std::atomic<bool> taken_ = false;
  };

  // Queues the request. Call StartWaiting() afterwards, with no lock held.
  void Add(const std::shared_ptr<Request>& request);
  void StartWaiting();
  // For a request that somebody waits for: it does not queue behind read-ahead.
  void StartNow(const std::shared_ptr<Request>& request);

 private:
  // Requests share the link, so the first batch comes sooner if few start. Each
  // that ends allows one more, or several if it was quick, which shows that the
  // link has room.
  static constexpr int kFirstRequests = 16;
  static constexpr int kMaxRequests = 128;

  // The oldest request that is still wanted, or null if no more may run. The
  // caller holds `mutex_`.
  std::shared_ptr<Request> TakeNext();
  void Start(const std::shared_ptr<Request>& first);
  void RunFrom(std::shared_ptr<Request> request);

  std::mutex mutex_;
  std::deque<std::weak_ptr<Request>> waiting_;
  int running_ = 0;
  int allowed_ = kFirstRequests;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_IO_REQUEST_QUEUE_H_
