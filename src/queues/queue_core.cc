#include "src/queues/queue_core.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace pipeline::internal {

using Kind = Request::Kind;
using Result = Request::Result;

QueueCore::QueueCore(std::unique_ptr<Store> store, int64_t capacity,
                     size_t keep)
    : store_(std::move(store)),
      capacity_(capacity < 0 ? std::numeric_limits<int64_t>::max() : capacity),
      keep_(keep) {}

// How much extra room the first waiting dequeue gets. It takes nothing until it
// can take everything, so it has nothing to undo if it gives up. The extra room
// lets a batch be larger than the capacity.
size_t QueueCore::Claim() const {
  return consumers_.empty() || !store_->AllowsClaims()
             ? 0
             : consumers_.front()->count;
}

size_t QueueCore::Room() const {
  const size_t limit = capacity_ + Claim();
  return limit - std::min(limit, size_);
}

size_t QueueCore::Available() const {
  return closed_ ? size_ : size_ - std::min(size_, keep_);
}

void QueueCore::Push(Run&& run) {
  const size_t count = run.size();
  if (count == 0) return;
  store_->Push(std::move(run));
  size_ += count;
}

Runs QueueCore::Pop(size_t count) {
  Runs runs;
  store_->PopMany(count, runs);
  size_ -= count;
  ++dequeues_;
  return runs;
}

bool QueueCore::TryEnqueue(Run& run) {
  Lock lock(mutex_);
  if (closed_ || !producers_.empty() || run.size() > Room()) return false;
  Push(std::move(run));
  ServeIfAny(lock);
  return true;
}

std::optional<Run> QueueCore::TryDequeue() {
  Lock lock(mutex_);
  if (!consumers_.empty() || Available() == 0) return std::nullopt;
  std::optional<Run> run = store_->Pop(1);
  --size_;
  ++dequeues_;
  ServeIfAny(lock);
  return run;
}

Runs QueueCore::TryDequeue(size_t min_count, size_t max_count) {
  Lock lock(mutex_);
  if (!consumers_.empty() || Available() < min_count) return {};
  Runs runs = Pop(std::min(max_count, Available()));
  ServeIfAny(lock);
  return runs;
}

QueueCore::WaitList& QueueCore::WaitListOf(const Request& request) {
  if (request.kind == Kind::kWatch) return watchers_;
  return request.kind == Kind::kDequeue ? consumers_ : producers_;
}

void QueueCore::Start(const RequestPtr& request) {
  Lock lock(mutex_);
  request->run.ticket = ++tickets_;
  WaitListOf(*request).push_back(request);
  ++waiting_;
  Serve(lock);
}

void QueueCore::GiveUp(const RequestPtr& request) {
  Lock lock(mutex_);
  if (std::erase(WaitListOf(*request), request) == 0) return;
  --waiting_;
  request->result = Result::kGaveUp;
  if (request->entered > 0) {
    if (store_->Count(request->run.ticket) == request->entered) {
      store_->Erase(request->run.ticket);
      size_ -= std::exchange(request->entered, 0);
    } else {
      Push(std::move(request->run));
      request->result = Result::kDone;
    }
  }
  Serve(lock, {request});
}

void QueueCore::PutBack(Runs runs) {
  Lock lock(mutex_);
  for (; !runs.empty(); runs.pop_back()) {
    size_ += runs.back().size();
    store_->Unpop(std::move(runs.back()));
  }
  Serve(lock);
}

void QueueCore::Cancel(std::exception_ptr error) {
  Lock lock(mutex_);
  closed_ = true;
  if (!error_) error_ = std::move(error);
  Serve(lock);
}

// Serves the first request of a list as far as it can. True if it finished.
bool QueueCore::Advance(Request& request) {
  const auto finish_closed = [&] {
    request.result = Result::kClosed;
    return true;
  };
  switch (request.kind) {
    case Kind::kEnqueue:
      if (closed_) return finish_closed();
      if (const size_t count = std::min(Room(), request.run.size())) {
        Push(request.run.TakeFront(count));
        request.entered += count;
      }
      return request.run.size() == 0;
    case Kind::kClose:
      return std::exchange(closed_, true) ? finish_closed() : true;
    case Kind::kDequeue:
      if (Available() < request.count) {
        if (!closed_) return false;
        if (!request.allow_fewer || size_ == 0) return finish_closed();
      }
      request.runs = Pop(std::min(request.count, Available()));
      return true;
    case Kind::kWatch:
      if (closed_ && size_ == 0) return finish_closed();
      return request.dequeues != dequeues_ ||
             (consumers_.empty() && Available() > 0);
  }
  return false;
}

void QueueCore::Serve(Lock& lock, std::vector<RequestPtr> finished) {
  const auto serve = [&](WaitList& wait_list) {
    bool any = false;
    for (; !wait_list.empty() && Advance(*wait_list.front()); any = true) {
      finished.push_back(std::move(wait_list.front()));
      wait_list.pop_front();
      --waiting_;
    }
    return any;
  };
  do {
    serve(producers_);
  } while (serve(consumers_));
  // Unlike the others, a watch need not wait for those ahead of it.
  waiting_ -= std::erase_if(watchers_, [&](const RequestPtr& watch) {
    if (!Advance(*watch)) return false;
    finished.push_back(watch);
    return true;
  });
  lock.unlock();
  for (const RequestPtr& request : finished) {
    std::exchange(request->on_finish, nullptr)();
  }
}

size_t QueueCore::size() const {
  const Lock lock(mutex_);
  return size_ - std::min(Claim(), Available());
}

bool QueueCore::closed() const {
  const Lock lock(mutex_);
  return closed_;
}

uint64_t QueueCore::dequeues() const {
  const Lock lock(mutex_);
  return dequeues_;
}

std::exception_ptr QueueCore::error() const {
  const Lock lock(mutex_);
  return error_;
}

}  // namespace pipeline::internal
