#include "src/io/request_queue.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <utility>

#include "src/io/io_threads.h"

namespace pipeline::internal {

void RequestQueue::Add(const std::shared_ptr<Request>& request) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(request);
}

void RequestQueue::StartWaiting() {
  while (true) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Request> next = TakeNext();
    lock.unlock();
    if (!next) return;
    Start(next);
  }
}

void RequestQueue::StartNow(const std::shared_ptr<Request>& request) {
  if (request->taken_.exchange(true)) return;
  {
    const std::lock_guard lock(mutex_);
    ++running_;
  }
  Start(request);
}

std::shared_ptr<RequestQueue::Request> RequestQueue::TakeNext() {
  while (running_ < allowed_ && !waiting_.empty()) {
    std::shared_ptr<Request> request = waiting_.front().lock();
    waiting_.pop_front();
    if (!request || request->taken_.exchange(true)) continue;
    ++running_;
    return request;
  }
  return nullptr;
}

void RequestQueue::Start(const std::shared_ptr<Request>& first) {
  try {
    RunOnIoThread([self = shared_from_this(), request = first]() mutable {
      self->RunFrom(std::move(request));
    });
  } catch (const std::bad_alloc&) {
    first->FailToStart(std::current_exception());
    const std::lock_guard lock(mutex_);
    --running_;
  }
}

void RequestQueue::RunFrom(std::shared_ptr<Request> request) {
  constexpr std::chrono::milliseconds kQuick(250);
  while (request) {
    const SteadyTime start = std::chrono::steady_clock::now();
    request->Run();
    const bool quick = std::chrono::steady_clock::now() - start < kQuick;
    request.reset();
    {
      const std::lock_guard lock(mutex_);
      --running_;
      allowed_ = std::min(allowed_ + (quick ? 8 : 1), kMaxRequests);
      request = TakeNext();
    }
    StartWaiting();
  }
}

}  // namespace pipeline::internal
