// TensorFlow's chainable setters of the attributes of queues and readers.

#include <utility>

#include "pipeline/queue.h"
#include "pipeline/reader.h"

namespace pipeline {
namespace {

using ShuffleAttrs = RandomShuffleQueueAttrs;

// A copy of `attrs` with one field changed.
template <typename Attrs, typename T>
Attrs With(Attrs attrs, T Attrs::*field, T value) {
  attrs.*field = std::move(value);
  return attrs;
}

}  // namespace

QueueAttrs QueueAttrs::Capacity(int64_t value) const {
  return With(*this, &QueueAttrs::capacity, value);
}
QueueAttrs QueueAttrs::Shapes(std::vector<Shape> value) const {
  return With(*this, &QueueAttrs::shapes, std::move(value));
}
QueueAttrs QueueAttrs::Container(std::string value) const {
  return With(*this, &QueueAttrs::container, std::move(value));
}
QueueAttrs QueueAttrs::SharedName(std::string value) const {
  return With(*this, &QueueAttrs::shared_name, std::move(value));
}

ShuffleAttrs ShuffleAttrs::Capacity(int64_t value) const {
  return With(*this, &Self::capacity, value);
}
ShuffleAttrs ShuffleAttrs::Shapes(std::vector<Shape> value) const {
  return With(*this, &Self::shapes, std::move(value));
}
ShuffleAttrs ShuffleAttrs::MinAfterDequeue(int64_t value) const {
  return With(*this, &Self::min_after_dequeue, value);
}
ShuffleAttrs ShuffleAttrs::Seed(int64_t value) const {
  return With(*this, &Self::seed, value);
}
ShuffleAttrs ShuffleAttrs::Seed2(int64_t value) const {
  return With(*this, &Self::seed2, value);
}
ShuffleAttrs ShuffleAttrs::Container(std::string value) const {
  return With(*this, &Self::container, std::move(value));
}
ShuffleAttrs ShuffleAttrs::SharedName(std::string value) const {
  return With(*this, &Self::shared_name, std::move(value));
}

ReaderAttrs ReaderAttrs::Container(std::string value) const {
  return With(*this, &Self::container, std::move(value));
}
ReaderAttrs ReaderAttrs::SharedName(std::string value) const {
  return With(*this, &Self::shared_name, std::move(value));
}

auto TextLineReaderAttrs::SkipHeaderLines(int64_t value) const -> Self {
  return With(*this, &Self::skip_header_lines, value);
}
auto TextLineReaderAttrs::Container(std::string value) const -> Self {
  return With(*this, &Self::container, std::move(value));
}
auto TextLineReaderAttrs::SharedName(std::string value) const -> Self {
  return With(*this, &Self::shared_name, std::move(value));
}

auto FixedLengthRecordReaderAttrs::HeaderBytes(int64_t value) const -> Self {
  return With(*this, &Self::header_bytes, value);
}
auto FixedLengthRecordReaderAttrs::FooterBytes(int64_t value) const -> Self {
  return With(*this, &Self::footer_bytes, value);
}
auto FixedLengthRecordReaderAttrs::HopBytes(int64_t value) const -> Self {
  return With(*this, &Self::hop_bytes, value);
}
auto FixedLengthRecordReaderAttrs::Encoding(Compression value) const -> Self {
  return With(*this, &Self::encoding, value);
}
auto FixedLengthRecordReaderAttrs::Container(std::string value) const -> Self {
  return With(*this, &Self::container, std::move(value));
}
auto FixedLengthRecordReaderAttrs::SharedName(std::string value) const -> Self {
  return With(*this, &Self::shared_name, std::move(value));
}

auto TFRecordReaderAttrs::CompressionType(Compression value) const -> Self {
  return With(*this, &Self::compression_type, value);
}
auto TFRecordReaderAttrs::Container(std::string value) const -> Self {
  return With(*this, &Self::container, std::move(value));
}
auto TFRecordReaderAttrs::SharedName(std::string value) const -> Self {
  return With(*this, &Self::shared_name, std::move(value));
}

}  // namespace pipeline
