#include "src/runtime/context.h"

#include <utility>

namespace pipeline::internal {

void Context::Launch(std::function<void()> task) {
  ++unfinished_;
  facilities_->executor->Submit([this, task = std::move(task)]() mutable {
    if (!stopped()) task();
    task = nullptr;  // What it holds may refer to the Loader.
    // Under the lock, which Drain() takes before this context can go.
    const std::lock_guard lock(mutex_);
    --unfinished_;
    ++events_;
    woken_.notify_one();
  });
}

void Context::Wake() {
  {
    const std::lock_guard lock(mutex_);
    ++events_;
  }
  woken_.notify_one();
}

void Context::HelpOrSleep(uint64_t seen) {
  if (facilities_->executor->RunOne()) return;
  std::unique_lock lock(mutex_);
  woken_.wait(lock, [&] { return events_ != seen; });
}

void Context::Stop() {
  stopped_ = true;
  Wake();
}

void Context::Drain() {
  while (true) {
    const uint64_t seen = events();
    if (unfinished_ == 0) break;
    HelpOrSleep(seen);
  }
  const std::lock_guard lock(mutex_);
}

}  // namespace pipeline::internal
