// Keeps queues filled in the background.
//
//   Coordinator coordinator;
//   Queue filenames = FilenameProducer("data/*.bin").Start(coordinator);
//   QueueRunner(queue, {{WholeFileReader(), filenames, Parse}})
//       .Start(coordinator);
//   while (auto batch = queue.DequeueUpTo(32)) Step(*batch);
//   coordinator.Join();
//
// A producer that waits for input or for room holds no thread.

#ifndef PIPELINE_RUNNER_H_
#define PIPELINE_RUNNER_H_

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "pipeline/executor.h"
#include "pipeline/filespec.h"
#include "pipeline/location.h"
#include "pipeline/queue.h"
#include "pipeline/reader.h"
#include "pipeline/tensor.h"

namespace pipeline {

namespace internal {
class CoordinatorImpl;
class Feed;
}  // namespace internal

// Runs QueueRunners, and stops them together. All methods are thread-safe. In a
// forked child, an inherited Coordinator counts as stopped and Join() throws.
class Coordinator {
 public:
  // Producers take turns on the executor, with a thread of the coordinator's
  // own in the place of a caller of RunOne().
  explicit Coordinator(std::shared_ptr<Executor> executor = TbbExecutor());
  Coordinator(const Coordinator&) = delete;
  Coordinator& operator=(const Coordinator&) = delete;
  // Stops and joins, without throwing. Declare it after whatever its producers
  // refer to.
  ~Coordinator();

  // Closes the runners' queues, cancelling pending enqueues. With an error,
  // their consumers and Join() throw it. The first error stays.
  void RequestStop(std::exception_ptr error = nullptr);

  // These tell of RequestStop(), and of a producer's error.
  bool ShouldStop() const;
  std::stop_token stop_token() const;
  // False if `wait` gives up first.
  bool WaitForStop(const Wait& wait = {}) const;

  // Waits until every producer has ended and its function is destroyed, then
  // throws the first error, if any. After an error it stops them all.
  void Join(const Wait& wait = {});

 private:
  friend class QueueRunner;

  std::shared_ptr<internal::CoordinatorImpl> impl_;
};

// One source of a queue's elements. Its function gets one call at a time, on
// any thread; each copy of a Producer has a copy of the function.
class Producer {
 public:
  // Calls `next` until it returns nothing. It may wait in calls of queues and
  // readers: another thread then stands in, and a stop cancels the call.
  explicit Producer(std::function<std::optional<Tuple>()> next);
  // An element per record. Without `convert`, it is the key and the value.
  Producer(Reader reader, Queue filenames,
           std::function<Tuple(KeyValue)> convert = nullptr);
  // An element per element of `input`. Without `convert`, it is the same.
  Producer(Queue input, std::function<Tuple(Tuple)> convert);

 private:
  friend class QueueRunner;

  std::function<std::unique_ptr<internal::Feed>()> make_feed_;
};

struct FilenameOptions {
  // How many times each name is given; by default, for ever.
  std::optional<int64_t> epochs{};
  // Permutes the names, differently in every epoch.
  bool shuffle = true;
  uint64_t seed = 0;
  // Of the queue.
  int64_t capacity = 32;
};

// Fills one queue from producers that work in parallel. The last of them to end
// closes the queue; all end quietly if someone else closes it.
//
// If one throws, the others deliver what they have made, and the queue is
// closed with that error. Runners that have the queue as their input work
// through it and pass the error on. The coordinator stops the rest at once.
class QueueRunner {
 public:
  QueueRunner(Queue queue, const std::vector<Producer>& producers);
  QueueRunner(QueueRunner&&) noexcept;
  QueueRunner& operator=(QueueRunner&&) noexcept;
  ~QueueRunner();

  // Hands the producers over, so that this object need not be kept, and returns
  // queue(). A second call is a FailedPrecondition.
  Queue Start(Coordinator& coordinator);

  const Queue& queue() const { return queue_; }

 private:
  friend QueueRunner FilenameProducer(const Files&, const FilenameOptions&,
                                      const Location&);
  QueueRunner(std::unique_ptr<internal::Feed> feed, Queue queue);

  Queue queue_;
  std::vector<std::unique_ptr<internal::Feed>> feeds_;
};

// A runner with a new queue, which it fills with the names of `files`. They are
// listed at once, as ExpandFiles() does. If they repeat for ever and none holds
// a record, readers throw FailedPrecondition instead of searching without end.
QueueRunner FilenameProducer(const Files& files,
                             const FilenameOptions& options = {},
                             const Location& at = Location::Current());

}  // namespace pipeline

#endif  // PIPELINE_RUNNER_H_
