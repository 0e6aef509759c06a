// The framing of TFRecord files.

#ifndef PIPELINE_FORMATS_TFRECORD_TFRECORD_H_
#define PIPELINE_FORMATS_TFRECORD_TFRECORD_H_

#include <cstddef>
#include <memory>

#include "pipeline/format.h"

namespace pipeline::internal {

// A TFRecord is its length (8 bytes), that length's checksum (4), the payload,
// and the payload's checksum (4).
inline constexpr size_t kTFRecordHeader = 12;
inline constexpr size_t kTFRecordFooter = 4;

std::shared_ptr<const Format> TFRecordFormat();

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_TFRECORD_TFRECORD_H_
