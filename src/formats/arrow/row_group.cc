#include "src/formats/arrow/row_group.h"

#include <algorithm>
#include <span>
#include <utility>

#include "src/base/fail.h"
#include "src/formats/arrow/arrow_column.h"
#include "src/readers/record_rows.h"

namespace pipeline::internal {

namespace {

// One of the C interface's structs, which it releases.
template <typename Struct>
struct ArrowExport {
  ArrowExport() = default;
  ArrowExport(const ArrowExport&) = delete;
  ArrowExport& operator=(const ArrowExport&) = delete;
  ~ArrowExport() {
    if (value.release != nullptr) value.release(&value);
  }

  Struct value{};
};

}  // namespace

// Each column has an owner of its own, so that a stage which keeps the labels
// does not keep the images. The interface allows a parent's children to be
// moved out, if the parent is then released.
struct RowGroupReader::Batch {
  Batch(const ArrowSchema& schema, const ArrowArray& parent)
      : type(schema), array(parent) {
    for (ArrowArray* child : std::span(parent.children, parent.n_children)) {
      auto column = std::make_shared<ArrowExport<ArrowArray>>();
      column->value = *child;
      child->release = nullptr;
      columns.push_back(&column->value);
      owners.push_back(std::move(column));
    }
    array.children = columns.data();
    array.buffers = &validity;
  }

  ArrowType type;
  ArrowArray array;
  const void* validity = nullptr;  // A record batch has no null rows.
  std::vector<ArrowArray*> columns;
  std::vector<Owner> owners;
};

Block DecodedRows::Take(const SchemaPtr& schema, size_t begin,
                        size_t end) const {
  Block block(schema);
  block.addresses.assign(end - begin, first);
  int64_t record = first.offset + static_cast<int64_t>(begin);
  for (Address& address : block.addresses)
    address.record = address.offset = record++;
  for (size_t i = 0; i < columns.size(); ++i)
    block.columns[i] = columns[i].Slice(begin, end);
  for (const Fault& fault : faults) {
    if (fault.row >= begin && fault.row < end)
      block.faults.emplace_back(fault).row -= begin;
  }
  return block;
}

DecodedRows RowGroupReader::Read(int64_t begin, int64_t end) {
  try {
    if (!failure_) return Decode(begin, end);
  } catch (...) {
    failure_ = std::current_exception();
    Close();
  }
  whole_batch_ = true;
  return Tombstones(begin, end);
}

void RowGroupReader::Close() {
  batches_ = nullptr;
  batch_ = nullptr;
}

void RowGroupReader::NextBatch() {
  if (context_->stopped()) Fail(Code::kCancelled, "The pass has stopped.");
  if (!batches_) batches_ = op_->open()(group_.file, group_.group);
  const ArrowFile& file = op_->file(group_.file);
  const int64_t declared = file.row_groups[group_.group];
  const int64_t end = group_.group_begin + declared;
  ArrowExport<ArrowSchema> schema;
  ArrowExport<ArrowArray> array;
  bool agrees = batches_(&schema.value, &array.value);
  const int64_t first = std::exchange(decoded_, decoded_ + array.value.length);
  for (bool more = decoded_ >= end; agrees && more;) {
    ArrowExport<ArrowSchema> extra_schema;
    ArrowExport<ArrowArray> extra;
    more = batches_(&extra_schema.value, &extra.value);
    agrees = decoded_ == end && extra.value.length == 0;
  }
  if (!agrees) {
    Fail(Code::kDataLoss,
         "Row group {} has {} than the {} rows that it declares.", group_.group,
         decoded_ < end ? "fewer" : "more", declared);
  }
  batch_ = std::make_shared<const Batch>(schema.value, array.value);
  // As if a file's rows were all of one size.
  const int64_t rows = op_->RowsIn(group_.file);
  context_->counters().bytes_read += FractionOf(file.size, decoded_, rows) -
                                     FractionOf(file.size, first, rows);
}

DecodedRows RowGroupReader::Decode(int64_t begin, int64_t end) {
  // A row group can only be decoded from its start.
  while (decoded_ <= begin) NextBatch();
  const int64_t first = decoded_ - batch_->array.length;
  end = std::min(decoded_, end);
  whole_batch_ = begin == first && end == decoded_;
  const std::shared_ptr<const Batch> batch =
      end == decoded_ ? std::exchange(batch_, nullptr) : batch_;
  const ArrowRows rows = {
      {batch->type, batch->array}, batch->owners, begin - first, end - first};

  DecodedRows decoded = {AddressOf(begin), static_cast<size_t>(end - begin)};
  decoded.columns.reserve(op_->fields().size());
  ArrowProblems problems;
  for (const ArrowField& field : op_->fields()) {
    decoded.columns.push_back(
        MakeArrowColumn(field, rows, context_->pool(), problems));
  }
  for (const auto& [row, problem] : problems) {
    const Error error(Code::kInvalidArgument, problem);
    decoded.faults.push_back(
        {.row = row,
         .error = std::make_exception_ptr(op_->info().Annotate(
             error, AddressOf(begin + static_cast<int64_t>(row)))),
         .damage = true});
  }
  return decoded;
}

DecodedRows RowGroupReader::Tombstones(int64_t begin, int64_t end) const {
  constexpr int64_t kMaxRows = 256;
  Block block(op_->schema());
  for (int64_t row = begin; row < std::min(end, begin + kMaxRows); ++row) {
    const Address address = AddressOf(row);
    try {
      std::rethrow_exception(failure_);
    } catch (...) {
      block.AppendTombstone(address,
                            {.error = op_->info().AnnotateCurrent(address),
                             .damage = HandlingDamage()});
    }
  }
  return {AddressOf(begin), block.rows(), std::move(block.columns),
          std::move(block.faults)};
}

}  // namespace pipeline::internal
