// Formats in which a record's offset follows from its number.

#ifndef PIPELINE_READERS_EVEN_FORMAT_H_
#define PIPELINE_READERS_EVEN_FORMAT_H_

#include <cstdint>

#include "pipeline/format.h"

namespace pipeline::internal {

// A format whose records lie at equal distances.
class EvenFormat : public Format {
 public:
  virtual int64_t OffsetOf(int64_t record) const = 0;
  // RecordsIn(), and one more if reading on from there would find damage.
  virtual int64_t EntriesIn(int64_t bytes) const = 0;

  int64_t stride() const { return OffsetOf(1) - OffsetOf(0); }
};

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_EVEN_FORMAT_H_
