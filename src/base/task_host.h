// Lets a call that waits tell the pool, if any, whose thread it is holding.

#ifndef PIPELINE_BASE_TASK_HOST_H_
#define PIPELINE_BASE_TASK_HOST_H_

#include <stop_token>
#include <utility>

namespace pipeline::internal {

// Whoever runs a user's function on a thread that other tasks need.
class TaskHost {
 public:
  // Of the task on this thread, or null.
  static TaskHost*& Current() {
    thread_local TaskHost* host = nullptr;
    return host;
  }

  virtual void BeginWait() = 0;
  virtual void EndWait() = 0;
  // When the task's waits must give up.
  virtual std::stop_token stop_token() const = 0;

 protected:
  ~TaskHost() = default;
};

// Makes `host` the current one.
class HostScope {
 public:
  explicit HostScope(TaskHost& host)
      : outer_(std::exchange(TaskHost::Current(), &host)) {}
  HostScope(const HostScope&) = delete;
  HostScope& operator=(const HostScope&) = delete;
  ~HostScope() { TaskHost::Current() = outer_; }

 private:
  TaskHost* outer_;
};

// Surrounds a wait.
class WaitScope {
 public:
  WaitScope() {
    if (host_ != nullptr) host_->BeginWait();
  }
  WaitScope(const WaitScope&) = delete;
  WaitScope& operator=(const WaitScope&) = delete;
  ~WaitScope() {
    if (host_ != nullptr) host_->EndWait();
  }

  std::stop_token stop_token() const {
    return host_ != nullptr ? host_->stop_token() : std::stop_token();
  }

 private:
  TaskHost* host_ = TaskHost::Current();
};

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_TASK_HOST_H_
