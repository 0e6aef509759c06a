#include "src/io/buffered_reader.h"

#include <algorithm>
#include <utility>

#include "src/base/fail.h"

namespace pipeline::internal {
namespace {

// Enough for the next record's header.
constexpr size_t kLookBeyond = 64;
constexpr size_t kMinRead = size_t{16} << 10;
// A record's length may be damaged, so a buffer grows by at most this much, or
// doubles, before more bytes have really been read.
constexpr size_t kMaxUnverifiedRead = size_t{1} << 20;

}  // namespace

void BufferedReader::RefuseRecord() {
  refused_record_ = true;
  Fail(Code::kResourceExhausted,
       "The {} is over the limit of {} bytes. If it is sound, raise "
       "{}.",
       limit_.of_lines ? "line" : "record", limit_.bytes,
       Option(limit_.of_lines ? "max_line_bytes" : "max_record_bytes"));
}

void BufferedReader::Attach(Stream& stream) {
  read_beyond_ = 0;
  stream_ = &stream;
  SetWindow({}, stream.offset());
}

void BufferedReader::Refill(size_t count) {
  while (buffered() < count && !stream_->ended()) {
    if (stream_->offset() > barrier_) throw MetBarrier();
    CheckLimit(count);
    size_t more = std::min(BytesToRead(count), BytesWithinHorizon(count));
    if (max_extra_ < block_bytes_) {
      const size_t needed = std::min(count - buffered(), more);
      more = std::min(more, needed + kLookBeyond + max_extra_);
      max_extra_ = 2 * max_extra_ + kLookBeyond;
    }
    MakeRoom(more);
    const size_t got = stream_->Read({buffer_.data + filled_, more});
    filled_ += got;
    const size_t size = buffered() + got;
    SetWindow({buffer_.data + filled_ - size, size}, stream_->offset());
  }
}

void BufferedReader::CheckLimit(size_t count) {
  // Room for a record's framing, and for finding the first record of a split.
  constexpr size_t kAllowance = size_t{4} << 20;
  // A file that is too short for a length is damaged, which is found cheaply.
  const std::optional<size_t> remaining = stream_->remaining();
  if (remaining) {
    count = std::min(count, buffered() + *remaining);
  } else if (count == SIZE_MAX) {
    count = buffered();
  }
  if (count > limit_.bytes + kAllowance) RefuseRecord();
}

size_t BufferedReader::BytesWithinHorizon(size_t count) {
  constexpr size_t kFirstBeyond = size_t{4} << 10;
  const size_t needed = count - buffered();
  if (stream_->offset() < horizon_) {
    read_beyond_ = 0;
    return std::max<size_t>(
        needed,
        static_cast<size_t>(horizon_ - stream_->offset()) + kLookBeyond);
  }
  const size_t step = std::max(read_beyond_, kFirstBeyond);
  read_beyond_ = std::min(read_beyond_ + step, SIZE_MAX / 4);
  return std::max(needed, step);
}

size_t BufferedReader::BytesToRead(size_t count) const {
  const size_t have = buffered();
  const std::optional<size_t> remaining = stream_->remaining();
  // One byte more than a file holds shows its end without another read. Files
  // in /proc hold more than their size says.
  const size_t max_bytes = remaining.value_or(0) > 0 ? *remaining + 1
                           : remaining               ? std::max(have, kMinRead)
                                       : std::max(have, kMaxUnverifiedRead);
  if (count < kLargeRecord) {
    return std::min(max_bytes,
                    std::max({block_bytes_, count, 2 * have}) - have);
  }
  return std::min(
      max_bytes,
      std::max(std::min(count - have, max_bytes) + kLookBeyond, kMinRead));
}

void BufferedReader::MakeRoom(size_t more) {
  if (buffer_.capacity - filled_ >= more) return;
  const std::string_view tail = window();
  const size_t size = tail.size() + more;
  Buffer next = pool_->Allocate(
      size < kLargeRecord ? std::max(size, block_bytes_) : size);
  filled_ = tail.copy(next.data, tail.size());
  buffer_ = std::move(next);
  SetWindow({buffer_.data, filled_}, stream_->offset());
}

size_t BufferedReader::SkipSlowly(size_t count) {
  const size_t have = buffered();
  read_beyond_ = 0;
  const size_t skipped = stream_->Skip(count - have);
  SetWindow({}, stream_->offset());
  return have + skipped;
}

}  // namespace pipeline::internal
