// The contents of a large file, of which a stage needs only some parts. It sees
// them as one range of memory, in which it loads each part before it looks. A
// mapping of the file would need no such care, but it would end the process if
// the file were cut meanwhile.

#ifndef PIPELINE_DATA_LAZY_BYTES_H_
#define PIPELINE_DATA_LAZY_BYTES_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "src/data/column.h"

namespace pipeline::internal {

// A row of a column of the kind kUnreadFiles.
struct UnreadFile {
  // Fills the memory with the bytes at an offset, or throws.
  using Read = std::function<void(int64_t offset, std::span<char> out)>;

  std::function<Read()> open{};
  size_t size = 0;
  std::string_view contents{};  // In place of those, if it was read after all.
};

// For one thread.
class LazyBytes {
 public:
  // For a scalar string, or an UnreadFile.
  LazyBytes(const ColumnView& column, size_t row);
  LazyBytes(const LazyBytes&) = delete;
  LazyBytes& operator=(const LazyBytes&) = delete;
  ~LazyBytes();

  // What has not been loaded is zeros.
  std::string_view bytes() const { return bytes_; }
  bool is_whole() const { return unloaded_ == 0; }

  // `part` is one of bytes().
  void Load(std::string_view part);
  std::string_view LoadAll() {
    Load(bytes_);
    return bytes_;
  }

 private:
  std::string_view bytes_;
  UnreadFile::Read read_;
  char* memory_ = nullptr;
  std::vector<bool> loaded_;  // For each page.
  size_t unloaded_ = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_DATA_LAZY_BYTES_H_
