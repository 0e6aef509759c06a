// Turns a byte offset into a record's or a line's number, for an error's
// message. Reading may have begun in mid-file, so this reads the file again.
// However many errors a file has, that costs about one reading. Thread-safe.

#ifndef PIPELINE_READERS_OFFSET_NUMBERS_H_
#define PIPELINE_READERS_OFFSET_NUMBERS_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace pipeline::internal {

class SourceOp;

// Counts marks, which are the starts of records or the ends of lines.
class OffsetNumbers {
 public:
  struct Checkpoint {
    int64_t file = 0;
    int64_t offset = 0;
    int64_t marks_before = 0;
  };
  // The marks in a range of bytes.
  struct Part {
    Checkpoint start;
    int64_t end = INT64_MAX;        // The last part's never comes.
    std::vector<uint32_t> marks{};  // From `start.offset`.
  };
  // Goes through a file a part at a time.
  class Reader {
   public:
    virtual ~Reader() = default;
    // Fills in the part that follows the previous one. Its start is set.
    virtual void Read(Part& part) = 0;
    // True if opening the file here again would mean reading from its start.
    virtual bool IsWorthKeeping() const { return false; }
  };
  using Open = std::function<std::unique_ptr<Reader>(const Checkpoint&)>;

  struct Result {
    int64_t before;  // Marks before the offset.
    bool is_mark;
  };

  // It keeps up to `max_recent` parts, and as many readers.
  OffsetNumbers(Open open, size_t max_recent)
      : open_(std::move(open)), max_recent_(max_recent) {}

  Result At(int64_t file, int64_t offset);

 private:
  std::shared_ptr<const Part> PartAround(int64_t file, int64_t offset);

  const Open open_;
  const size_t max_recent_;
  std::mutex mutex_;
  // By file and offset, for the start of each part that has been read.
  std::map<std::pair<int64_t, int64_t>, int64_t> marks_before_;
  std::deque<std::shared_ptr<const Part>> recent_;
  std::deque<std::pair<Checkpoint, std::unique_ptr<Reader>>> paused_;
};

// Its marks are where the source's records start.
OffsetNumbers RecordNumbers(const SourceOp& source);

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_OFFSET_NUMBERS_H_
