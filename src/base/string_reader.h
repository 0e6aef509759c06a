// Bytes in memory, which a Format can read as a file of their own.

#ifndef PIPELINE_BASE_STRING_READER_H_
#define PIPELINE_BASE_STRING_READER_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "pipeline/format.h"

namespace pipeline::internal {

class StringReader final : public ByteReader {
 public:
  explicit StringReader(std::string_view bytes)
      : size_(static_cast<int64_t>(bytes.size())) {
    SetWindow(bytes, size_);
  }

  // Whether a Peek() has asked for bytes beyond the end.
  bool exhausted() const { return exhausted_; }

 private:
  void Refill(size_t /*count*/) override { exhausted_ = true; }
  size_t SkipSlowly(size_t /*count*/) override {
    const size_t count = buffered();
    SetWindow({}, size_);
    return count;
  }

  int64_t size_;
  bool exhausted_ = false;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_STRING_READER_H_
