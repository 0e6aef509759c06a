// The framing of records that all have one size.

#ifndef PIPELINE_FORMATS_FIXED_LENGTH_FIXED_LENGTH_H_
#define PIPELINE_FORMATS_FIXED_LENGTH_FIXED_LENGTH_H_

#include <cstdint>
#include <memory>

#include "pipeline/format.h"

namespace pipeline::internal {

struct FixedLayout {
  int64_t record_bytes = 0;
  int64_t header_bytes = 0;
  int64_t footer_bytes = 0;
  int64_t hop_bytes = 0;
  bool drop_remainder = true;
};
std::shared_ptr<const Format> FixedLengthFormat(const FixedLayout& layout);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_FIXED_LENGTH_FIXED_LENGTH_H_
