#include "src/io/buffered_reader.h"

#include <algorithm>
#include <utility>

namespace pipeline::internal {
namespace {

// A record this large gets a buffer of its own, so that no part of it is read
// with its neighbour and then copied.
constexpr size_t kLargeRecord = size_t{32} << 10;
// Enough for the next record's header.
constexpr size_t kLookBeyond = 64;
constexpr size_t kLeastRead = size_t{16} << 10;
// How far a length is believed before the bytes have been seen.
constexpr size_t kMostOnTrust = size_t{1} << 20;

}  // namespace

void BufferedReader::Attach(Stream& stream) {
  stream_ = &stream;
  SetWindow({}, stream.offset());
}

void BufferedReader::Refill(size_t count) {
  while (buffered() < count && !stream_->ended()) {
    const size_t more = BytesToRead(count);
    MakeRoom(more);
    const size_t got = stream_->Read({buffer_.data + filled_, more});
    filled_ += got;
    const size_t size = buffered() + got;
    SetWindow({buffer_.data + filled_ - size, size}, stream_->offset());
  }
}

size_t BufferedReader::BytesToRead(size_t count) const {
  const size_t have = buffered();
  const std::optional<size_t> remaining = stream_->remaining();
  // One byte more than a file holds shows its end without another read. Files
  // in /proc hold more than their size says.
  const size_t most = remaining.value_or(0) > 0 ? *remaining + 1
                      : remaining               ? std::max(have, kLeastRead)
                                                : std::max(have, kMostOnTrust);
  if (count < kLargeRecord) {
    return std::min(most, std::max(block_bytes_, count) - have);
  }
  return std::min(
      most, std::max(std::min(count - have, most) + kLookBeyond, kLeastRead));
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
  const size_t skipped = stream_->Skip(count - have);
  SetWindow({}, stream_->offset());
  return have + skipped;
}

}  // namespace pipeline::internal
