#include "src/formats/arrow/row_group_sizes.h"

#include <algorithm>

namespace pipeline::internal {
namespace {

// Not sizeof, since the order must not follow a change of the structs.
constexpr int64_t kBytesPerAddress = 32;
constexpr int64_t kBytesPerView = 16;

// Writers end a page at a megabyte, but look only after this many rows.
constexpr int64_t kRowsPerPage = 1024;
constexpr int64_t kColumnPageBytes = int64_t{1} << 20;
// A decoder has a page as it was read, decompressed, and as a dictionary.
constexpr int64_t kCopiesOfAPage = 3;

// A larger row group is never held whole, unless the budget has room for it.
constexpr int64_t kOrdinaryGroupBytes = int64_t{512} << 20;
// However small the budget, this much is held rather than decoded again.
constexpr int64_t kMinMemoryLimit = int64_t{32} << 20;
// So that sums of what damaged footers claim cannot overflow.
constexpr double kMaxEstimate = 0x1p40;

}  // namespace

RowGroupSizes::RowGroupSizes(const ArrowOp& op, double expansion)
    : op_(&op), expansion_(expansion), view_bytes_(kBytesPerAddress) {
  // Numbers at equal distances need no views.
  for (const Field& field : *op.schema()) {
    if (IsString(field.dtype)) {
      view_bytes_ += 2 * kBytesPerView;
    } else if (VariableAxes(field) > 0) {
      view_bytes_ += kBytesPerView;
    }
  }
}

double RowGroupSizes::ExpansionOf(const RowSpan& span,
                                  const std::vector<Column>& columns,
                                  size_t rows) const {
  size_t bytes = 0;
  for (const Column& column : columns) bytes += column.value_bytes();
  return static_cast<double>(bytes) / static_cast<double>(rows) /
         (static_cast<double>(op_->RowBytes(span)) +
          static_cast<double>(view_bytes_));
}

bool RowGroupSizes::IsFooterReliable(const RowSpan& span) const {
  double row_bytes = 0;
  for (const Field& field : *op_->schema()) {
    if (IsString(field.dtype) || VariableAxes(field) > 0) return false;
    auto bytes = static_cast<double>(DTypeSize(field.dtype));
    for (const int64_t size : field.shape) bytes *= static_cast<double>(size);
    row_bytes += bytes;
  }
  return row_bytes < 2 * static_cast<double>(BytesOfRows(span, 1));
}

int64_t RowGroupSizes::BytesOfRows(const RowSpan& span, int64_t rows) const {
  const double row_bytes =
      expansion_ * (static_cast<double>(op_->RowBytes(span)) +
                    static_cast<double>(view_bytes_));
  return static_cast<int64_t>(
      std::min(static_cast<double>(rows) * row_bytes, kMaxEstimate));
}

int64_t RowGroupSizes::DecoderBytes(const RowSpan& span) const {
  const int64_t rows = op_->file(span.file).row_groups[span.group];
  const int64_t pages = std::max(BytesOfRows(span, kRowsPerPage),
                                 std::ssize(op_->fields()) * kColumnPageBytes);
  return kCopiesOfAPage * std::min(pages, BytesOfRows(span, rows));
}

bool RowGroupSizes::ShouldStream(const std::vector<RowSpan>& spans) const {
  return spans.size() == 1 && DecoderBytes(spans[0]) < BytesToHold(spans);
}

int64_t RowGroupSizes::BytesToRead(const std::vector<RowSpan>& spans) const {
  return ShouldStream(spans) ? DecoderBytes(spans[0]) : BytesToHold(spans);
}

RowGroupSizes::MemoryLimits RowGroupSizes::LimitsFor(
    size_t budget, int64_t open_inputs) const {
  int64_t largest = 0;
  int64_t decoder = 0;
  for (const RowSpan& group : op_->Groups()) {
    if (group.rows() == 0) continue;
    const int64_t whole = BytesOfRows(group, group.rows());
    decoder = std::max(decoder, DecoderBytes(group));
    largest = std::max({largest, std::min(whole, kOrdinaryGroupBytes),
                        std::min(whole, DecoderBytes(group))});
  }
  const int64_t half =
      std::max(static_cast<int64_t>(budget / 2), kMinMemoryLimit);
  const int64_t excess = std::clamp<int64_t>(decoder - half, 0, half);
  return {(half + largest) / open_inputs,
          (half + largest - excess) / open_inputs};
}

}  // namespace pipeline::internal
