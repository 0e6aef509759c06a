#include "src/runtime/context.h"

#include <new>
#include <utility>

namespace pipeline::internal {

Context::~Context() {
  Stop();
  Drain();
}

void Context::Launch(std::function<void()> task, Executor* executor) {
  uint64_t ticket = 0;
  {
    const std::lock_guard lock(mutex_);
    ticket = *unfinished_.insert(unfinished_.end(), launched_++);
  }
  const Timesheet* driver = Timesheet::Current();
  OpMeter* meter = driver != nullptr ? &driver->meter() : &profile().overhead();
  const Timesheet::Work work = executor != nullptr
                                   ? Timesheet::Work::kOwnThreadTask
                                   : Timesheet::Work::kTask;
  if (executor == nullptr) executor = facilities_->executor.get();
  try {
    executor->Submit(
        [this, ticket, meter, work, task = std::move(task)]() mutable {
          if (!stopped()) {
            const Timesheet sheet(profile(), *meter, work);
            std::exchange(task, nullptr)();
            meter->tasks.Add(1);
          }
          task = nullptr;  // What it holds may refer to the Loader.
          Finish(ticket);
        });
  } catch (...) {
    Finish(ticket);
    throw;
  }
}

void Context::Finish(uint64_t ticket) {
  // Under the lock, which Drain() takes before this context can go.
  const std::lock_guard lock(mutex_);
  unfinished_.erase(ticket);
  ++events_;
  woken_.notify_one();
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

void Context::Reap() {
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
  woken_.notify_one();
}

void Context::HelpOrSleep(uint64_t seen) {
  Reap();
  if (facilities_->executor->RunOne()) return;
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
  Reap();
}

size_t Context::NoteSkipped(Skipped skipped) {
  const std::lock_guard lock(mutex_);
  skipped_.push_back(std::move(skipped));
  return skipped_.size();
}

std::vector<Skipped> Context::skipped(size_t most) {
  const std::lock_guard lock(mutex_);
  return {skipped_.data(), skipped_.data() + std::min(most, skipped_.size())};
}

}  // namespace pipeline::internal
