#include "src/engine/context.h"

#include <new>
#include <utility>

namespace pipeline::internal {

Context::~Context() {
  Stop();
  Drain();
  while (in_use_ > 0) std::this_thread::yield();  // For the end of Finish().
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

Context::Launched& Context::AddTask() {
  if (!tasks_.empty() && tasks_.front().ended) {
    tasks_.splice(tasks_.end(), tasks_, tasks_.begin());
    tasks_.back().ended = false;
    return tasks_.back();
  }
  // The oldest may be a callback that blocks for hours.
  if (tasks_.size() >= sweep_at_) {
    tasks_.remove_if([](const Launched& task) { return task.ended.load(); });
    sweep_at_ = 2 * tasks_.size() + 64;
  }
  return tasks_.emplace_back();
}

void Context::Launch(std::function<void()> task, Executor* executor,
                     bool first) {
  const CpuTimeTracker* driver = CpuTimeTracker::Current();
  const bool pooled = executor == nullptr;
  Launched& launched = AddTask();
  launched.work = std::move(task);
  launched.meter = driver != nullptr ? &driver->meter() : &profile().overhead();
  launched.pooled = pooled;
  launched.first = first;
  launched.number = launched_++;
  ++in_use_;
  if (pooled) {
    executor = resources_->executor.get();
    ++waiting_;
  }
  const auto run = [this, &launched] { Run(launched); };
  try {
    if (first && pooled) return SubmitFirst(*executor, run);
    executor->Submit(run);
  } catch (...) {
    if (pooled) --waiting_;
    launched.work = nullptr;
    Finish(launched, false);
    throw;
  }
}

void Context::Run(Launched& task) {
  using enum CpuTimeTracker::Work;
  if (task.pooled) --waiting_;
  if (!stopped()) {
    const CpuTimeTracker tracker(profile(), *task.meter,
                                 task.pooled ? kTask : kOwnThreadTask);
    std::exchange(task.work, nullptr)();
    task.meter->tasks.Add(1);
  }
  task.work = nullptr;  // What it holds may refer to the Loader.
  Finish(task, task.pooled && (task.first || waiting_ < threads()));
}

void Context::Finish(Launched& task, bool urgent) {
  task.ended = true;  // The driver may now destroy it.
  ++events_;
  DriverRole empty = DriverRole::kEmpty;
  if (urgent && role_ == empty && std::this_thread::get_id() != driver_ &&
      role_.compare_exchange_strong(empty, DriverRole::kSubstitute)) {
    {
      const CpuTimeTracker tracker(profile(), profile().overhead(),
                                   CpuTimeTracker::Work::kSubstitute);
      poll_();
    }
    role_ = DriverRole::kEmpty;
  }
  NotifySleepers();
  --in_use_;  // The context may now be destroyed.
}

void Context::SleepUntil(const std::function<bool()>& awake) {
  const SleepSpan asleep;
  std::unique_lock lock(mutex_);
  ++sleepers_;
  woken_.wait(lock, std::cref(awake));
  --sleepers_;
}

void Context::NotifySleepers() {
  if (sleepers_ == 0) return;
  // A thread that is counted, and has seen no change, is asleep after this.
  { const std::lock_guard lock(mutex_); }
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
    SleepUntil(reclaim);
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
  while (!tasks_.empty() && tasks_.front().ended) tasks_.pop_front();
  return tasks_.empty() ? launched_ : tasks_.front().number;
}

void Context::DestroyRetired() {
  while (!retired_.empty() && retired_.front().first <= OldestUnfinished()) {
    // Destroying it retires its inputs.
    const std::shared_ptr<void> stage = std::move(retired_.front().second);
    retired_.pop_front();
  }
}

void Context::Wake() {
  ++events_;
  NotifySleepers();
}

void Context::HelpOrSleep(uint64_t seen) {
  DestroyRetired();
  if (poll_ && !stopped() ? HelpUnattended() : resources_->executor->RunOne())
    return;
  if (events() == seen) SleepUntil([&] { return events_ != seen; });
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
