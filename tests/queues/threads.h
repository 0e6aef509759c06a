// Helpers for tests with many threads. No outcome depends on how fast they run.

#ifndef PIPELINE_TESTS_QUEUES_THREADS_H_
#define PIPELINE_TESTS_QUEUES_THREADS_H_

#include <gtest/gtest.h>

#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "pipeline/error.h"
#include "pipeline/queue.h"

namespace pipeline::threads {

// Only turns a hang into a failure.
inline const Wait kPatient = {.timeout = std::chrono::seconds(20)};

// Runs `work(0)` to `work(count - 1)` at once, and waits for them.
inline void InParallel(int count, const std::function<void(int)>& work) {
  std::vector<std::future<void>> tasks;
  tasks.reserve(count);
  for (int i = 0; i < count; ++i) {
    tasks.push_back(std::async(std::launch::async, work, i));
  }
  for (std::future<void>& task : tasks) task.get();
}

// What `call` returns, or the name of its error's code.
inline std::string Outcome(const std::function<std::string()>& call) {
  try {
    return call();
  } catch (const Error& error) {
    return std::string(CodeName(error.code()));
  }
}

// A call on a thread of its own. The constructor returns once it polls, which
// it does only from its place in the queue's line.
class Pending {
 public:
  explicit Pending(std::function<std::string(const Wait&)> call)
      : outcome_(std::async(std::launch::async, [this, call = std::move(call)] {
          bool told = false;
          const auto tell = [&](bool waits) {
            if (!std::exchange(told, true)) waits_.set_value(waits);
          };
          std::string outcome = Outcome([&] {
            return call(
                {kPatient.timeout, stop_.get_token(), [&] { tell(true); }});
          });
          tell(false);
          return outcome;
        })) {
    EXPECT_TRUE(answer_.get()) << "The call did not wait.";
  }
  ~Pending() { stop_.request_stop(); }

  std::string Finish() { return outcome_.get(); }
  std::string Stop() {
    stop_.request_stop();
    return Finish();
  }

 private:
  std::stop_source stop_;
  std::promise<bool> waits_;
  std::future<bool> answer_ = waits_.get_future();
  std::future<std::string> outcome_;
};

}  // namespace pipeline::threads

#endif  // PIPELINE_TESTS_QUEUES_THREADS_H_
