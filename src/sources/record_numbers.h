// Counts the records before an offset, for an error in a piece that began in
// mid-file. Thread-safe.

#ifndef PIPELINE_SOURCES_RECORD_NUMBERS_H_
#define PIPELINE_SOURCES_RECORD_NUMBERS_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

namespace pipeline::internal {

class SourceOp;

class RecordNumbers {
 public:
  explicit RecordNumbers(const SourceOp& source) : source_(&source) {}

  // -1 if it is too far in, or cannot be reached.
  int64_t At(int64_t file, int64_t offset);

 private:
  int64_t Count(int64_t file, int64_t offset);

  const SourceOp* source_;
  std::mutex mutex_;
  // By file and offset, so that many errors cost one reading.
  std::map<std::pair<int64_t, int64_t>, int64_t> known_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_SOURCES_RECORD_NUMBERS_H_
