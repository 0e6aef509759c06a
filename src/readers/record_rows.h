// Makes a source's block out of what a scanner reads.

#ifndef PIPELINE_READERS_RECORD_ROWS_H_
#define PIPELINE_READERS_RECORD_ROWS_H_

#include <cstddef>
#include <string_view>
#include <vector>

#include "src/readers/source.h"

namespace pipeline::internal {

// In a handler: whether the data is at fault.
bool HandlingDamage();

class RecordRows {
 public:
  RecordRows(const SourceRun& run, size_t expected_rows);

  void Add(int64_t file, const Bookmark& at, std::string_view value,
           const Buffer& buffer) {
    block_.addresses.push_back(run_->AddressOf(file, at));
    values_->cells.push_back(Cell::OfBytes(value));
    values_->bytes += value.size();
    if (owners_.empty() || owners_.back() != buffer.owner) {
      owners_.push_back(buffer.owner);
      values_->pinned += buffer.capacity;
    }
  }
  // In a handler.
  void AddFault(int64_t file, const Bookmark& at,
                std::optional<int64_t> end_offset);

  size_t rows() const { return block_.rows(); }

  // `passed` is the size of all records that were read, if some were left out.
  Block Finish(int64_t bytes_read, size_t passed = 0) &&;

 private:
  const SourceRun* run_;
  Block block_;
  Column* values_;
  std::vector<Owner> owners_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_RECORD_ROWS_H_
