// Both ends of leaving a record unread. See src/engine/reorder/late_reads.h.

#include <algorithm>
#include <vector>

#include "kernels/parallel.h"
#include "src/base/fail.h"
#include "src/base/string_reader.h"
#include "src/engine/op_metrics.h"
#include "src/io/file.h"
#include "src/readers/split_reader.h"

namespace pipeline::internal {
namespace {

// For less, opening the file again would cost more than it saves.
constexpr size_t kMinLateBytes = size_t{64} << 10;
// Passing over a record takes about as long as reading this many bytes.
constexpr size_t kPassOverBytes = size_t{16} << 10;

struct LateRecord {
  size_t row = 0;
  Buffer buffer{};
  std::string_view value{};
  Fault fault{};  // If it has an error.
};

std::string_view ReadOne(const SourceOp& source, const Address& address,
                         std::span<char> room) {
  InputFile file(source.Info(address.file));
  StringReader in({room.data(), file.ReadAt(address.offset, room)});
  const std::optional<std::string_view> value = source.format().Next(in);
  if (!value || in.offset() != std::ssize(room))
    Fail(Code::kDataLoss, "The record has changed since its header was read.");
  return *value;
}

}  // namespace

std::optional<size_t> SplitReader::SizeIfLate() {
  if (compressed_ || !split().slice.whole()) return std::nullopt;
  const std::optional<size_t> size =
      run_.late_format->PeekSize(scanner_.reader());
  if (size.value_or(0) < kMinLateBytes) return std::nullopt;
  // One that is cut short, or over the limit, fails at once.
  const int64_t room = scanner_.file_size() - scanner_.bookmark().offset -
                       static_cast<int64_t>(run_.late_format->FramingBytes());
  const int64_t max =
      std::min(room, run_.source->options().source.max_record_bytes);
  return max > 0 && size <= static_cast<size_t>(max) ? size : std::nullopt;
}

size_t SplitReader::AddLateRecord(RecordRows& rows, size_t size) {
  const Bookmark at = scanner_.bookmark();
  const size_t stored = size + run_.late_format->FramingBytes();
  // After one miss it reads on in order, which keeps the kernel's read-ahead
  // going.
  const bool in_buffer = scanner_.buffered() >= stored;
  cached_ = cached_ && (in_buffer || scanner_.IsCached(stored));
  if (in_buffer || !cached_) {
    try {
      const std::string_view value = scanner_.Next().value_or("");
      rows.Add(split().file, at, value, scanner_.buffer());
      return size;
    } catch (const Error& error) {
      if (error.code() != Code::kDataLoss) throw;
    }
  }
  scanner_.PassOver(stored);
  rows.AddUnread(split().file, at, size);
  return run_.budget.explicit_limit() ? size : kPassOverBytes;
}

void SourceOp::ReadLate(Block& block, Context& context) const {
  if (block.columns.empty() || !block.columns.back().has_unread_rows()) return;
  const OpSpan span(MeterOf(*this));
  if (!block.faults.empty()) block = Slice(block, 0, block.good_rows() + 1);
  const ColumnView values = block.view(block.columns.size() - 1);
  const size_t framing =
      dynamic_cast<const SizedFormat&>(*format_).FramingBytes();
  std::vector<LateRecord> records;
  size_t bytes = 0;
  for (size_t row = 0; row < block.good_rows(); ++row) {
    if (values.data(row) != nullptr || values.length(row) == 0) continue;
    records.push_back({row});
    bytes += values.length(row) + framing;
  }
  const auto read = [&](size_t begin, size_t end) {
    for (LateRecord& record : std::span(records).subspan(begin, end - begin)) {
      const Address& address = block.addresses[record.row];
      const size_t size = values.length(record.row) + framing;
      try {
        record.buffer = context.pool().Allocate(size);
        record.value = ReadOne(*this, address, {record.buffer.data, size});
      } catch (const std::exception&) {
        record.fault = {.error = info().AnnotateCurrent(address),
                        .damage = HandlingDamage()};
        return;
      }
    }
  };
  ForEachPart(&context.executor(), records.size(), bytes, read);
  context.counters().bytes_read += static_cast<int64_t>(bytes);

  const auto failed = std::ranges::find_if(records, [](const LateRecord& each) {
    return each.fault.error != nullptr;
  });
  const size_t good = failed != records.end() ? failed->row : block.good_rows();
  ColumnBuilder column(values.field(), block.rows());
  if (records.size() < block.good_rows()) column.Keep(values.column());
  for (size_t row = 0, next = 0; row < good; ++row) {
    if (next == records.size() || records[next].row != row) {
      column.SetBytes(row, values.bytes(row));
      continue;
    }
    column.SetBytes(row, records[next].value);
    column.Keep(records[next++].buffer);
  }
  block.columns.back() = column.Finish();
  if (failed == records.end()) return;
  --context.counters().records_read;
  const Address address = block.addresses[good];
  block = Slice(block, 0, good);
  block.AppendTombstone(address, failed->fault);
}

}  // namespace pipeline::internal
