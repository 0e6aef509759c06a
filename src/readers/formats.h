// The built-in formats.

#ifndef PIPELINE_READERS_FORMATS_H_
#define PIPELINE_READERS_FORMATS_H_

#include <cstddef>
#include <memory>

#include "pipeline/format.h"

namespace pipeline::internal {

// A TFRecord is its length (8 bytes), that length's checksum (4), the payload,
// and the payload's checksum (4).
inline constexpr size_t kTFRecordHeader = 12;
inline constexpr size_t kTFRecordFooter = 4;

std::shared_ptr<const Format> TFRecordFormat();
std::shared_ptr<const Format> WholeFileFormat();

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_FORMATS_H_
