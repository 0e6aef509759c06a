// The chainable setters of the readers' attributes.

#include <utility>

#include "pipeline/reader.h"
#include "src/base/with.h"

namespace pipeline {

using internal::With;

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
