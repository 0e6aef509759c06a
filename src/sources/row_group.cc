#include "src/sources/row_group.h"

#include <algorithm>
#include <utility>

#include "src/core/fail.h"
#include "src/readers/arrow_column.h"

namespace pipeline::internal {

struct RowGroupReader::Batch {
  Batch() = default;
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch() {
    if (array.release != nullptr) array.release(&array);
    if (schema.release != nullptr) schema.release(&schema);
  }

  ArrowSchema schema{};
  ArrowArray array{};
};

Block Unabridge(const Block& block, size_t begin, size_t most) {
  const size_t end =
      std::min(begin + std::min(most, kMostUnabridged), block.rows());
  Block slice(block.schema);
  slice.addresses.assign(block.addresses.data() + begin,
                         block.addresses.data() + end);
  for (size_t i = 0; i < slice.columns.size(); ++i) {
    slice.columns[i] = SliceArrowColumn((*block.schema)[i], block.columns[i],
                                        block.rows(), begin, end);
  }
  for (const Fault* fault = block.NextFault(begin);
       fault != nullptr && fault->row < end;
       fault = block.NextFault(fault->row + 1)) {
    slice.faults.emplace_back(*fault).row -= begin;
  }
  return slice;
}

Block RowGroupReader::Read() {
  std::optional<Block> block;
  try {
    if (!failure_) block = Decode();
  } catch (...) {
    failure_ = std::current_exception();
  }
  if (!block) block = Tombstones();
  Count(*block);
  left_.begin += std::ssize(block->addresses);
  if (failure_ || rows_left() == 0) batches_ = nullptr;
  return *std::move(block);
}

std::shared_ptr<const RowGroupReader::Batch> RowGroupReader::NextBatch() {
  if (context_->stopped()) Fail(Code::kCancelled, "The pass has stopped.");
  if (!batches_) batches_ = op_->open()(left_.file, left_.group);
  const int64_t declared = op_->file(left_.file).row_groups[left_.group];
  const int64_t end = left_.group_begin + declared;
  auto batch = std::make_shared<Batch>();
  bool agrees = batches_(&batch->schema, &batch->array);
  decoded_ += batch->array.length;
  for (bool more = decoded_ >= end; agrees && more;) {
    Batch extra;
    more = batches_(&extra.schema, &extra.array);
    agrees = decoded_ == end && extra.array.length == 0;
  }
  if (!agrees) {
    Fail(Code::kDataLoss,
         "Row group {} has {} than the {} rows that it declares.", left_.group,
         decoded_ < end ? "fewer" : "more", declared);
  }
  return batch;
}

Block RowGroupReader::Decode() {
  // A row group can only be decoded from its start.
  std::shared_ptr<const Batch> batch = NextBatch();
  while (decoded_ <= left_.begin) batch = NextBatch();
  const int64_t first = decoded_ - batch->array.length;
  const int64_t end = std::min(decoded_, left_.end);
  const ArrowType type(batch->schema);
  const ArrowRows rows = {
      {type, batch->array}, batch, left_.begin - first, end - first};

  Block block(op_->schema());
  ArrowProblems problems;
  for (size_t i = 0; i < block.columns.size(); ++i) {
    block.columns[i] =
        MakeArrowColumn(op_->fields()[i], rows, context_->pool(), problems);
  }
  block.addresses.assign(end - left_.begin, AddressOf(0));
  int64_t next = left_.begin;
  for (Address& address : block.addresses)
    address.record = address.offset = next++;
  for (const auto& [row, problem] : problems) {
    const Error error(Code::kInvalidArgument, problem);
    block.faults.push_back({.row = row,
                            .error = std::make_exception_ptr(
                                op_->info().Blame(error, block.addresses[row])),
                            .damage = true});
  }
  return block;
}

Block RowGroupReader::Tombstones() const {
  constexpr int64_t kMostRows = 256;
  Block block(op_->schema());
  for (int64_t i = 0; i < std::min(rows_left(), kMostRows); ++i) {
    const Address address = AddressOf(left_.begin + i);
    try {
      std::rethrow_exception(failure_);
    } catch (const Error& error) {
      block.AppendTombstone(address,
                            {.error = op_->info().BlameCurrent(address),
                             .damage = error.code() == Code::kDataLoss});
    } catch (...) {
      block.AppendTombstone(address,
                            {.error = op_->info().BlameCurrent(address)});
    }
  }
  return block;
}

// Bytes are counted as if a file's rows were all of one size.
void RowGroupReader::Count(const Block& block) const {
  const int64_t size = op_->file(left_.file).size;
  const int64_t rows = op_->RowsIn(left_.file);
  const int64_t end = left_.begin + std::ssize(block.addresses);
  Counters& counters = context_->counters();
  counters.records_read +=
      std::ssize(block.addresses) - std::ssize(block.faults);
  counters.bytes_read +=
      FractionOf(size, end, rows) - FractionOf(size, left_.begin, rows);
  if (end == rows) ++counters.files_completed;
}

}  // namespace pipeline::internal
