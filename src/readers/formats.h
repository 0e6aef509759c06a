// The built-in formats.

#ifndef PIPELINE_READERS_FORMATS_H_
#define PIPELINE_READERS_FORMATS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "pipeline/format.h"

namespace pipeline::internal {

// A TFRecord is its length (8 bytes), that length's checksum (4), the payload,
// and the payload's checksum (4).
inline constexpr size_t kTFRecordHeader = 12;
inline constexpr size_t kTFRecordFooter = 4;

std::shared_ptr<const Format> TFRecordFormat();
// With `sniff`, a placeholder such as a Git LFS pointer is damage.
std::shared_ptr<const Format> WholeFileFormat(bool sniff = false);
// TensorFlow's lines, and those of ReadLines().
std::shared_ptr<const Format> TextLineFormat(int64_t skip_header_lines);
std::shared_ptr<const Format> LinesFormat(std::string encoding = "");
// Those that are not blank.
std::shared_ptr<const Format> JsonLinesFormat(std::string encoding);
// The elements of a file that holds one JSON list.
std::shared_ptr<const Format> JsonListFormat(std::string encoding);

// A format whose records lie at equal distances.
class EvenFormat : public Format {
 public:
  virtual int64_t OffsetOf(int64_t record) const = 0;
  // RecordsIn(), and one more if reading on from there would find damage.
  virtual int64_t EntriesIn(int64_t bytes) const = 0;

  int64_t stride() const { return OffsetOf(1) - OffsetOf(0); }
};

struct FixedLayout {
  int64_t record_bytes = 0;
  int64_t header_bytes = 0;
  int64_t footer_bytes = 0;
  int64_t hop_bytes = 0;
  bool drop_remainder = true;
};
std::shared_ptr<const Format> FixedLengthFormat(const FixedLayout& layout);

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_FORMATS_H_
