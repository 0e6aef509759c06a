// The ByteReader that formats are given. It never writes over what it has read,
// so records can stay where they are, as views.

#ifndef PIPELINE_IO_BUFFERED_READER_H_
#define PIPELINE_IO_BUFFERED_READER_H_

#include <cstddef>
#include <cstdint>
#include <exception>

#include "pipeline/format.h"
#include "src/data/buffer_pool.h"
#include "src/io/stream.h"

namespace pipeline::internal {

struct RecordLimit {
  size_t bytes = 0;
  bool of_lines = false;
};

// What a BufferedReader throws when it gets to its barrier. It is no Error, so
// that no format takes it for damage.
struct MetBarrier : std::exception {};

class BufferedReader final : public ByteReader {
 public:
  // A record this large gets a buffer of its own, so that no part of it is read
  // with its neighbour and then copied.
  static constexpr size_t kLargeRecord = size_t{32} << 10;

  // `pool` must outlive it. A Peek() far beyond `limit` throws.
  BufferedReader(BufferPool& pool, size_t block_bytes, RecordLimit limit)
      : pool_(&pool), block_bytes_(block_bytes), limit_(limit) {}

  // Reads from `stream` from now on. The buffer is kept, so that small files
  // share one.
  void Attach(Stream& stream);

  // Read-ahead stops near this offset, but a Peek() may go past it.
  void set_horizon(int64_t offset) { horizon_ = offset; }
  // A read that would begin beyond this offset throws MetBarrier.
  void set_barrier(int64_t offset) { barrier_ = offset; }
  // The next reads take little more than is asked for, since what follows may
  // be skipped. They grow back to whole blocks.
  void ExpectSkips() { max_extra_ = 0; }
  const RecordLimit& limit() const { return limit_; }
  // Throws ResourceExhausted, for a record that is over the limit.
  [[noreturn]] void RefuseRecord();
  bool refused_record() const { return refused_record_; }

  // What keeps the latest Peek()'s bytes alive.
  const Buffer& buffer() const { return buffer_; }

 private:
  void Refill(size_t count) override;
  size_t SkipSlowly(size_t count) override;
  void CheckLimit(size_t count);
  size_t BytesToRead(size_t count) const;
  size_t BytesWithinHorizon(size_t count);
  void MakeRoom(size_t more);

  BufferPool* pool_;
  size_t block_bytes_;
  RecordLimit limit_;
  int64_t horizon_ = INT64_MAX;
  int64_t barrier_ = INT64_MAX;
  bool refused_record_ = false;
  size_t max_extra_ = SIZE_MAX;  // For a read, beyond what is asked for.
  size_t read_beyond_ = 0;       // Bytes read past the horizon so far.
  Stream* stream_ = nullptr;
  Buffer buffer_;
  size_t filled_ = 0;  // The window ends here.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_IO_BUFFERED_READER_H_
