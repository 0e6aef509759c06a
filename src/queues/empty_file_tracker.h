// Notices that a queue which repeats file names for ever can give no record.

#ifndef PIPELINE_QUEUES_EMPTY_FILE_TRACKER_H_
#define PIPELINE_QUEUES_EMPTY_FILE_TRACKER_H_

#include <cstddef>
#include <mutex>
#include <set>
#include <string>

#include "src/base/fail.h"

namespace pipeline::internal {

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

}  // namespace pipeline::internal

#endif  // PIPELINE_QUEUES_EMPTY_FILE_TRACKER_H_
