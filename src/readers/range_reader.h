// Reads many ranges of bytes at once, for a source that knows where its records
// lie. Neighbouring ranges are read together, and all requests to servers are
// made before any is awaited.

#ifndef PIPELINE_READERS_RANGE_READER_H_
#define PIPELINE_READERS_RANGE_READER_H_

#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <vector>

#include "pipeline/filespec.h"
#include "src/data/buffer_pool.h"
#include "src/io/downloads.h"

namespace pipeline::internal {

// Some bytes within a file.
struct ByteRange {
  const FileInfo* file = nullptr;  // If null, nothing is read.
  int64_t begin = 0;
  int64_t end = 0;

  // ReadRanges() sets one of these two.
  const char* data = nullptr;
  std::exception_ptr error{};  // An Error.
};

// Returns the buffer that holds the ranges' data. They may overlap, and are
// read fastest if sorted. Without `downloads`, it makes one request at a time.
Buffer ReadRanges(std::span<ByteRange> ranges, Downloads* downloads,
                  BufferPool* pool);

// A single range. Throws if it cannot be read.
std::string ReadRangeOf(const FileInfo& file, int64_t begin, int64_t end);

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_RANGE_READER_H_
