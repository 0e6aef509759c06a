// Lets a call that blocks tell the thread pool that runs it, if there is one.

#ifndef PIPELINE_BASE_TASK_HOST_H_
#define PIPELINE_BASE_TASK_HOST_H_

#include <stop_token>
#include <utility>

namespace pipeline::internal {

// Implemented by whatever runs a user's function on a thread that is shared.
class TaskHost {
 public:
  // The host of the task that this thread is running, or null.
  static TaskHost*& Current() {
    thread_local TaskHost* host = nullptr;
    return host;
  }

  virtual void BeginWait() = 0;
  virtual void EndWait() = 0;
  // After a stop is requested, the task's waits must give up.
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

// Tells the current host, if any, that this thread is blocked while it lives.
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
