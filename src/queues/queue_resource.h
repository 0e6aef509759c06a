// The object behind a Queue handle: a core, and the tuples' types and shapes.

#ifndef PIPELINE_QUEUES_QUEUE_RESOURCE_H_
#define PIPELINE_QUEUES_QUEUE_RESOURCE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "pipeline/queue.h"
#include "src/base/fail.h"
#include "src/collate/fill.h"
#include "src/data/op_info.h"
#include "src/queues/queue_core.h"
#include "src/queues/resource_manager.h"

namespace pipeline::internal {

// The attributes of any kind of queue.
struct QueueSpec {
  enum class Kind : uint8_t { kFifo, kPadding, kShuffle, kPriority };

  Kind kind = Kind::kFifo;
  std::vector<DType> dtypes{};
  int64_t capacity = -1;
  std::vector<Shape> shapes{};
  std::string container{};
  std::string shared_name{};
  std::vector<Scalar> padding_values{};
  int64_t min_after_dequeue = 0;
  int64_t seed = 0;
  int64_t seed2 = 0;

  std::string TypeName() const;
  std::string ToString() const;
  void Check() const;
  // Whether asking for `asked` may be answered with this queue.
  bool Satisfies(const QueueSpec& asked) const;
};

// Notices that a queue which repeats file names for ever can give no record.
// The queue owns it, since one reader may not see every name. Thread-safe.
class EmptyFileTracker {
 public:
  explicit EmptyFileTracker(size_t distinct_names) : count_(distinct_names) {}

  // Throws FailedPrecondition once every file has been found empty.
  void NoteNoRecords(const std::string& file) {
    const std::lock_guard lock(mutex_);
    empty_.insert(file);
    if (empty_.size() < count_) return;
    Fail(Code::kFailedPrecondition,
         "{} holds no record{}, so repeating for ever would never give one.",
         Quote(*empty_.begin()),
         count_ > 1 ? ", nor does any other file in the list" : "");
  }

 private:
  const size_t count_;
  std::mutex mutex_;
  std::set<std::string> empty_;
};

// Thread-safe. Its errors name the op.
class QueueResource : public Resource {
 public:
  // A new queue, or the shared one of that name.
  static std::shared_ptr<QueueResource> Get(QueueSpec spec, const Location& at);

  QueueResource(QueueSpec spec, OpInfo info);

  const QueueSpec& spec() const { return spec_; }
  const OpInfo& info() const { return info_; }
  QueueCore& core() { return core_; }
  // Set, if at all, before anyone else has the queue.
  std::optional<EmptyFileTracker>& empty_files() { return empty_files_; }

  // These check the tuples, and wrap them to be enqueued.
  Run ElementRun(Tuple&& element) const;
  Run StackRun(const Tuple& elements) const;
  void CheckDequeueMany(int64_t n, const DequeueOptions& options);

  // These make a dequeue's result. If they throw, the elements are put back.
  Tuple Single(Run&& run);
  Tuple Stack(Runs runs, const DequeueOptions& options);

  // For a finished request that found the queue closed: throws Cancelled to a
  // producer, and the queue's error, if any, to a consumer.
  void ThrowIfClosed(const Request& request) const;

  void OnReset() override;

 private:
  void CheckTuple(const Tuple& tuple, size_t leading_axes) const;
  Backend& BackendFor(const Device& device);

  const QueueSpec spec_;
  const OpInfo info_;
  SchemaPtr schema_;  // Null without shapes.
  std::vector<Padding> paddings_;
  std::shared_ptr<BufferPool> pool_;
  // By the device's index. ProcessMutex() guards it.
  std::map<int, std::shared_ptr<Backend>> gpus_;
  QueueCore core_;
  std::optional<EmptyFileTracker> empty_files_;
};

// Starts a request that holds no thread, and gives up after `stop`. `on_finish`
// is called once, perhaps before this returns, on whichever thread finishes the
// request. It must not throw.
void StartStoppable(std::shared_ptr<QueueResource> queue, Request&& wanted,
                    const std::stop_token& stop,
                    std::function<void(RequestPtr)> on_finish);

}  // namespace pipeline::internal

#endif  // PIPELINE_QUEUES_QUEUE_RESOURCE_H_
