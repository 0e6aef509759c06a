// Estimates of the memory that reading row groups takes. The order under a
// shuffle follows from them, so saved states depend on them.

#ifndef PIPELINE_FORMATS_ARROW_ROW_GROUP_SIZES_H_
#define PIPELINE_FORMATS_ARROW_ROW_GROUP_SIZES_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "src/formats/arrow/row_group.h"

namespace pipeline::internal {

// Each list of spans is of one row group.
class RowGroupSizes {
 public:
  // Values take `expansion` times what the footers say.
  explicit RowGroupSizes(const ArrowOp& op, double expansion = 1);

  const ArrowOp& op() const { return *op_; }
  double expansion() const { return expansion_; }

  // The expansion that so many decoded rows of the span's row group show.
  double ExpansionOf(const RowSpan& span, const std::vector<Column>& columns,
                     size_t rows) const;
  // Whether the fields alone show that the span is not much larger than its
  // footer says, as they can if they are all numbers of a fixed shape.
  bool IsFooterReliable(const RowSpan& span) const;

  // The size of so many decoded rows of the span's row group.
  int64_t BytesOfRows(const RowSpan& span, int64_t rows) const;
  int64_t BytesToHold(const std::vector<RowSpan>& spans) const {
    return BytesOfRows(spans[0], RowsOfSpans(spans));
  }
  // What the row group's decoder holds while it is open.
  int64_t DecoderBytes(const RowSpan& span) const;
  // Whether the rows can be decoded as they are taken, and that takes less
  // memory than to hold them.
  bool ShouldStream(const std::vector<RowSpan>& spans) const;
  int64_t BytesToRead(const std::vector<RowSpan>& spans) const;

  // The memory for one source. The sources that are open at once share half of
  // the budget, plus room for one row group.
  struct MemoryLimits {
    int64_t max;    // Beyond this, it decodes row groups again instead.
    int64_t usual;  // `max`, less what a decoder needs beyond the budget's
                    // other half.
  };
  MemoryLimits LimitsFor(size_t budget, int64_t open_inputs) const;

 private:
  const ArrowOp* op_;
  double expansion_;
  int64_t view_bytes_;  // Of a row.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_ARROW_ROW_GROUP_SIZES_H_
