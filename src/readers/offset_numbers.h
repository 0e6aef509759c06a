// Counts the records before an offset, for an error in a piece that began in
// mid-file. Thread-safe.

#ifndef PIPELINE_READERS_OFFSET_NUMBERS_H_
#define PIPELINE_READERS_OFFSET_NUMBERS_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace pipeline::internal {

class SourceOp;

class RecordNumbers {
 public:
  explicit RecordNumbers(const SourceOp& source) : source_(&source) {}

  // -1 if it is too far in, or cannot be reached.
  int64_t At(int64_t file, int64_t offset);

 private:
  // Where some consecutive records begin.
  struct Part {
    int64_t file = 0;
    int64_t first_record = 0;
    std::vector<int64_t> offsets{};
  };

  std::shared_ptr<const Part> PartAround(int64_t file, int64_t offset);
  Part ReadPart(int64_t file, int64_t offset);

  const SourceOp* source_;
  // These make many errors cost about one reading.
  std::mutex mutex_;
  // By file and offset: the number of each part's first record.
  std::map<std::pair<int64_t, int64_t>, int64_t> known_;
  std::deque<std::shared_ptr<const Part>> recent_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_OFFSET_NUMBERS_H_
