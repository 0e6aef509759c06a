#include "src/engine/context.h"

#include <new>
#include <utility>

namespace pipeline::internal {

Context::~Context() {
  Stop();
  Drain();
  undelivered_.PutBackAll();
}

std::shared_ptr<Executor> Context::BlockingThreads(int count) {
  constexpr size_t kMaxExecutors = 32;
  std::deque<std::weak_ptr<Executor>>& made = blocking_threads_[count];
  std::erase_if(made, [](const auto& executor) { return executor.expired(); });
  std::shared_ptr<Executor> executor;
  if (made.size() == kMaxExecutors) {
    executor = made.front().lock();
    made.pop_front();
  }
  if (!executor) executor = ThreadExecutor(count + 1);
  made.push_back(executor);
  return executor;
}

void Context::Launch(std::function<void()> task, Executor* executor,
                     bool first) {
  uint64_t ticket = 0;
  {
    const std::lock_guard lock(mutex_);
    ticket = *unfinished_.insert(unfinished_.end(), launched_++);
  }
  const CpuTimeTracker* driver = CpuTimeTracker::Current();
  OpMeter* meter = driver != nullptr ? &driver->meter() : &profile().overhead();
  const CpuTimeTracker::Work work = executor != nullptr
                                        ? CpuTimeTracker::Work::kOwnThreadTask
                                        : CpuTimeTracker::Work::kTask;
  const bool pooled = executor == nullptr;
  auto run = [this, ticket, meter, work, pooled, first,
              task = std::move(task)]() mutable {
    if (pooled) --waiting_;
    if (!stopped()) {
      const CpuTimeTracker tracker(profile(), *meter, work);
      std::exchange(task, nullptr)();
      meter->tasks.Add(1);
    }
    task = nullptr;  // What it holds may refer to the Loader.
    Finish(ticket, pooled && (first || waiting_ < threads()));
  };
  if (pooled) {
    executor = resources_->executor.get();
    ++waiting_;
  }
  try {
    if (first && pooled) return SubmitFirst(*executor, std::move(run));
    executor->Submit(std::move(run));
  } catch (...) {
    if (pooled) --waiting_;
    Finish(ticket, false);
    throw;
  }
}

// The context may be destroyed as soon as this holds neither the lock nor the
// driver's role.
void Context::Finish(uint64_t ticket, bool urgent) {
  std::unique_lock lock(mutex_);
  unfinished_.erase(ticket);
  ++events_;
  DriverRole empty = DriverRole::kEmpty;
  if (urgent && role_ == empty && std::this_thread::get_id() != driver_ &&
      role_.compare_exchange_strong(empty, DriverRole::kSubstitute)) {
    lock.unlock();
    {
      const CpuTimeTracker tracker(profile(), profile().overhead(),
                                   CpuTimeTracker::Work::kSubstitute);
      poll_();
    }
    lock.lock();
    role_ = DriverRole::kEmpty;
  }
  woken_.notify_all();
}

void Context::AllowSubstitutes(std::function<void()> poll) {
  poll_ = std::move(poll);
  driver_ = std::this_thread::get_id();
}

bool Context::HelpUnattended() {
  role_ = DriverRole::kEmpty;
  bool helped = resources_->executor->RunOne();
  const auto reclaim = [this] {
    DriverRole empty = DriverRole::kEmpty;
    return role_.compare_exchange_strong(empty, DriverRole::kDriver);
  };
  for (; !reclaim(); helped = true) {
    if (resources_->executor->RunOne()) continue;
    const SleepSpan asleep;
    std::unique_lock lock(mutex_);
    woken_.wait(lock, reclaim);
    return true;
  }
  return helped;
}

void Context::Retire(std::shared_ptr<void> stage) noexcept {
  try {
    retired_.emplace_back(launched_, std::move(stage));
  } catch (const std::bad_alloc&) {
    Abort();
    Drain();
  }
}

void Context::Abort() noexcept {
  if (!stopped()) aborted_by_ = std::current_exception();
  Stop();
}

uint64_t Context::OldestUnfinished() {
  const std::lock_guard lock(mutex_);
  return unfinished_.empty() ? launched_ : *unfinished_.begin();
}

void Context::DestroyRetired() {
  while (!retired_.empty() && retired_.front().first <= OldestUnfinished()) {
    // Destroying it retires its inputs.
    const std::shared_ptr<void> stage = std::move(retired_.front().second);
    retired_.pop_front();
  }
}

void Context::Wake() {
  {
    const std::lock_guard lock(mutex_);
    ++events_;
  }
  woken_.notify_all();
}

void Context::HelpOrSleep(uint64_t seen) {
  DestroyRetired();
  if (poll_ && !stopped() ? HelpUnattended() : resources_->executor->RunOne())
    return;
  if (events() != seen) return;
  const SleepSpan asleep;
  std::unique_lock lock(mutex_);
  woken_.wait(lock, [&] { return events_ != seen; });
}

void Context::Stop() {
  stopped_ = true;
  stop_source_.request_stop();
  Wake();
}

void Context::Drain() {
  while (true) {
    const uint64_t seen = events();
    if (OldestUnfinished() == launched_) break;
    HelpOrSleep(seen);
  }
  DestroyRetired();
}

size_t Context::NoteSkipped(Skipped skipped) {
  const std::lock_guard lock(mutex_);
  skipped_.push_back(std::move(skipped));
  return skipped_.size();
}

std::vector<Skipped> Context::skipped(size_t max) {
  const std::lock_guard lock(mutex_);
  return {skipped_.data(), skipped_.data() + std::min(max, skipped_.size())};
}

}  // namespace pipeline::internal
