#include "pipeline/reader.h"

#include <utility>

#include "src/base/access.h"
#include "src/base/fail.h"
#include "src/formats/files/whole_file.h"
#include "src/formats/fixed_length/fixed_length.h"
#include "src/formats/lines/lines.h"
#include "src/formats/tfrecord/tfrecord.h"
#include "src/queues/blocking.h"
#include "src/queues/reader_resource.h"

namespace pipeline {
namespace {

using internal::ReaderResource;
using internal::Request;

std::optional<KeyValue> ReadWaiting(ReaderResource& reader, const Queue& queue,
                                    std::optional<int64_t> n,
                                    const Wait& wait) {
  internal::QueueResource& filenames = *internal::ResourceOf(queue);
  const internal::Waiter waiter(wait);
  for (bool first = true;; first = false) {
    if (auto records = reader.TryRead(filenames, n)) return records;
    // With endless empty files, Await() would never check the timeout or stop.
    if (!first) waiter.Check(filenames.core(), reader.info());
    const auto watch = std::make_shared<Request>(reader.Watch(filenames));
    waiter.Await(filenames.core(), watch, reader.info());
    if (watch->result == Request::Result::kClosed) {
      // Another thread may have had the reader take the last name.
      if (auto records = reader.TryRead(filenames, n)) return records;
      filenames.ThrowIfClosed(*watch);
      return std::nullopt;
    }
  }
}

std::shared_ptr<const Format> NotNull(std::shared_ptr<const Format> format) {
  if (!format) internal::FailArgument("A Reader's format is null.");
  return format;
}

}  // namespace

Reader::Reader(std::shared_ptr<const Format> format, Compression compression,
               const ReaderAttrs& attrs, const Location& at)
    : Reader(ReaderResource::Get(NotNull(std::move(format)), compression, attrs,
                                 at)) {}

std::optional<KeyValue> Reader::Read(const Queue& filenames, const Wait& wait) {
  return ReadWaiting(*resource_, filenames, std::nullopt, wait);
}

std::optional<KeyValue> Reader::ReadUpTo(const Queue& filenames, int64_t n,
                                         const Wait& wait) {
  resource_->info().Annotating([n] {
    if (n < 0) internal::FailArgument("Cannot read {} records.", n);
  });
  return ReadWaiting(*resource_, filenames, n, wait);
}

int64_t Reader::NumRecordsProduced() const {
  return resource_->records_produced();
}

int64_t Reader::NumWorkUnitsCompleted() const {
  return resource_->work_completed();
}

void Reader::Reset() { resource_->Reset(); }

std::string Reader::SerializeState() const {
  return resource_->SerializeState();
}

void Reader::RestoreState(std::string_view state) {
  resource_->RestoreState(state);
}

const std::string& Reader::name() const { return resource_->info().name; }

GraphOpCreation Reader::creation() const {
  return resource_->info().Creation();
}

std::shared_ptr<ReaderResource> Reader::Find(
    std::shared_ptr<const Format> format, Compression compression,
    const ReaderAttrs& attrs, const Location& at) {
  return ReaderResource::Get(std::move(format), compression, attrs, at);
}

IdentityReader::IdentityReader(const Attrs& attrs, const Location& at)
    : ReaderWith(nullptr, Compression::kNone, attrs, at) {}

WholeFileReader::WholeFileReader(const Attrs& attrs, const Location& at)
    : ReaderWith(internal::WholeFileFormat(), Compression::kNone, attrs, at) {}

TextLineReader::TextLineReader(const Attrs& attrs, const Location& at)
    : ReaderWith(internal::TextLineFormat(attrs.skip_header_lines),
                 Compression::kNone, attrs, at) {}

FixedLengthRecordReader::FixedLengthRecordReader(int64_t record_bytes,
                                                 const Attrs& attrs,
                                                 const Location& at)
    : ReaderWith(
          internal::FixedLengthFormat({.record_bytes = record_bytes,
                                       .header_bytes = attrs.header_bytes,
                                       .footer_bytes = attrs.footer_bytes,
                                       .hop_bytes = attrs.hop_bytes}),
          attrs.encoding, attrs, at) {}

TFRecordReader::TFRecordReader(const Attrs& attrs, const Location& at)
    : ReaderWith(internal::TFRecordFormat(), attrs.compression_type, attrs,
                 at) {}

}  // namespace pipeline
