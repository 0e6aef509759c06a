#include "src/queues/runners/fifo_scheduler.h"

#include <algorithm>
#include <utility>

#include "src/base/fail.h"

namespace pipeline::internal {

FifoScheduler::FifoScheduler(std::shared_ptr<Executor> executor)
    : executor_(std::move(executor)),
      max_submitted_(std::max(executor_->concurrency(), 1) - 1) {}

void FifoScheduler::Open() {
  const Lock lock(mutex_);
  AddThreads(1);
}

void FifoScheduler::AddThreads(size_t count) {
  while (threads_.size() < count) {
    StartingThread(
        [this] { threads_.emplace_back([this] { WorkOnOwnThread(); }); });
  }
}

void FifoScheduler::Post(std::shared_ptr<Task> task) {
  Lock lock(mutex_);
  ready_.push_back(std::move(task));
  Dispatch(lock);
}

void FifoScheduler::BeginWait() {
  Lock lock(mutex_);
  AddThreads(waiting_ + 2);
  ++waiting_;
  Dispatch(lock);
}

void FifoScheduler::EndWait() {
  const Lock lock(mutex_);
  --waiting_;
}

void FifoScheduler::Dispatch(Lock& lock) {
  if (ready_.empty()) return;
  const size_t own = OwnThreadMayStart() ? 1 : 0;
  if (own > 0) work_.notify_one();
  if (ready_.size() <= own + unstarted_ || submitted_ == max_submitted_) return;
  ++submitted_;
  ++unstarted_;
  ++submitting_;
  lock.unlock();
  executor_->Submit([self = shared_from_this()] { self->WorkOnExecutor(); });
  lock.lock();
  if (--submitting_ == 0) submit_returned_.notify_all();
}

void FifoScheduler::RunFront(Lock& lock) {
  std::shared_ptr<Task> task = std::move(ready_.front());
  ready_.pop_front();
  Dispatch(lock);
  lock.unlock();
  if (!task->TakeTurn()) task.reset();
  lock.lock();
  if (task) ready_.push_back(std::move(task));
}

void FifoScheduler::WorkOnOwnThread() {
  Lock lock(mutex_);
  while (!closed_) {
    if (ready_.empty() || !OwnThreadMayStart()) {
      work_.wait(lock);
      continue;
    }
    ++own_busy_;
    RunFront(lock);
    --own_busy_;
  }
}

// One turn only, since the executor may have other users.
void FifoScheduler::WorkOnExecutor() {
  Lock lock(mutex_);
  --unstarted_;
  if (!ready_.empty()) RunFront(lock);
  --submitted_;
  Dispatch(lock);
}

void FifoScheduler::Close() {
  Lock lock(mutex_);
  submit_returned_.wait(lock, [this] { return submitting_ == 0; });
  closed_ = true;
  lock.unlock();
  work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  executor_.reset();
}

}  // namespace pipeline::internal
