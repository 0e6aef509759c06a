// The ByteReader that formats are given. It never writes over what it has read,
// so records can stay where they are, as views.

#ifndef PIPELINE_IO_BUFFERED_READER_H_
#define PIPELINE_IO_BUFFERED_READER_H_

#include <cstddef>
#include <string_view>

#include "pipeline/format.h"
#include "src/core/buffer_pool.h"
#include "src/io/stream.h"

namespace pipeline::internal {

class BufferedReader final : public ByteReader {
 public:
  BufferedReader(BufferPool& pool, size_t block_bytes)
      : pool_(&pool), block_bytes_(block_bytes) {}

  // Small files that are read one after another share a buffer.
  void Attach(Stream& stream);

  // What keeps the latest Peek()'s bytes alive.
  const Buffer& buffer() const { return buffer_; }

 private:
  void Refill(size_t count) override;
  size_t SkipSlowly(size_t count) override;
  size_t BytesToRead(size_t count) const;
  void MakeRoom(size_t more);

  BufferPool* pool_;
  size_t block_bytes_;
  Stream* stream_ = nullptr;
  Buffer buffer_;
  size_t filled_ = 0;  // The window ends here.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_IO_BUFFERED_READER_H_
