// Counts the lines before an offset, for an error's message. However many
// errors a file has, that costs about one reading of it. Thread-safe.

#ifndef PIPELINE_FORMATS_LINES_LINE_NUMBERS_H_
#define PIPELINE_FORMATS_LINES_LINE_NUMBERS_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace pipeline::internal {

class SourceOp;

class LineNumbers {
 public:
  explicit LineNumbers(const SourceOp& source) : source_(&source) {}

  // How many lines end before `offset`.
  int64_t Before(int64_t file, int64_t offset);

 private:
  struct Part;
  class Counter;

  std::shared_ptr<const Part> PartAround(int64_t file, int64_t offset);
  // A counter at the nearest known place at or before `offset`.
  std::shared_ptr<Counter> TakeCounter(int64_t file, int64_t offset);

  const SourceOp* source_;
  std::mutex mutex_;
  // By file and offset, at the start of each part.
  std::map<std::pair<int64_t, int64_t>, int64_t> lines_before_;
  std::deque<std::shared_ptr<const Part>> recent_;
  // Counters kept open in compressed files, which cannot be read from the
  // middle.
  std::deque<std::shared_ptr<Counter>> paused_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_LINES_LINE_NUMBERS_H_
