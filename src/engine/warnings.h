// Collects a Loader's warnings until the consumer's thread takes them.
// Thread-safe.

#ifndef PIPELINE_ENGINE_WARNINGS_H_
#define PIPELINE_ENGINE_WARNINGS_H_

#include <atomic>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace pipeline::internal {

class Warnings {
 public:
  // Only the first about each `topic` counts.
  void Add(std::string topic, std::string message) {
    const std::lock_guard lock(mutex_);
    if (!topics_.insert(std::move(topic)).second) return;
    pending_.push_back(std::move(message));
    any_ = true;
  }

  std::vector<std::string> Take() {
    if (!any_) return {};
    const std::lock_guard lock(mutex_);
    any_ = false;
    return std::exchange(pending_, {});
  }

 private:
  std::mutex mutex_;
  std::set<std::string> topics_;
  std::vector<std::string> pending_;
  std::atomic<bool> any_ = false;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_WARNINGS_H_
