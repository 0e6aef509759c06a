// Makes a source's block out of what a scanner reads.

#ifndef PIPELINE_READERS_RECORD_ROWS_H_
#define PIPELINE_READERS_RECORD_ROWS_H_

#include <cstddef>
#include <string_view>

#include "src/readers/source.h"

namespace pipeline::internal {

// Call this in a catch block. True if the exception is about damaged data.
bool HandlingDamage();

class RecordRows {
 public:
  RecordRows(const SourceRun& run, size_t expected_rows);

  void Add(int64_t file, const Bookmark& at, std::string_view value,
           const Buffer& buffer) {
    block_.addresses.push_back(run_->AddressOf(file, at));
    values_.SetBytes(values_.AddRow(), value);
    values_.Keep(buffer);
  }
  // Under a limit on memory it counts in full, so that whether a window fits
  // does not depend on the page cache.
  void AddUnread(int64_t file, const Bookmark& at, size_t size) {
    block_.addresses.push_back(run_->AddressOf(file, at));
    values_.SetUnread(values_.AddRow(), size,
                      run_->budget.explicit_limit().has_value());
    has_unread_ = true;
  }
  // Call this in a catch block. Adds a tombstone for the exception.
  void AddFault(int64_t file, const Bookmark& at,
                std::optional<int64_t> end_offset);

  size_t rows() const { return block_.rows(); }
  bool has_unread() const { return has_unread_; }

  // `passed` is the size of all records that were read, if some were left out.
  Block Finish(int64_t bytes_read, size_t passed = 0) &&;

 private:
  const SourceRun* run_;
  Block block_;  // It gets its fields in Finish().
  ColumnBuilder values_;
  bool has_unread_ = false;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_RECORD_ROWS_H_
