#include "src/stages/record_rows.h"

#include <utility>

namespace pipeline::internal {

bool HandlingDamage() {
  try {
    throw;
  } catch (const Error& error) {
    return error.code() == Code::kDataLoss;
  } catch (...) {
    return false;
  }
}

RecordRows::RecordRows(const SourceRun& run, size_t expected_rows)
    : run_(&run),
      block_(run.source->schema()),
      values_(&block_.columns.back()) {
  block_.addresses.reserve(expected_rows);
  values_->cells.reserve(expected_rows);
}

void RecordRows::AddFault(int64_t file, const Bookmark& at,
                          std::optional<int64_t> end_offset) {
  const Address address = run_->source->AddressOf(file, at, run_->copy);
  block_.AppendTombstone(address,
                         {.error = run_->source->info().BlameCurrent(address),
                          .damage = HandlingDamage(),
                          .end_offset = end_offset});
}

void RecordRows::Compact() {
  const Buffer buffer = run_->context->pool().Allocate(bytes());
  char* next = buffer.data;
  for (Cell& cell : values_->cells) {
    const size_t size = cell.bytes().copy(next, cell.extent);
    cell.data = std::exchange(next, next + size);
  }
  owners_ = {buffer.owner};
}

Block RecordRows::Finish(int64_t bytes_read) && {
  values_->owner = MergeOwners(std::move(owners_));
  if (block_.columns.size() > 1) {
    Column& keys = block_.columns[0];
    keys.cells.clear();
    for (const Address& address : block_.addresses) {
      keys.cells.push_back(Cell::OfBytes(run_->source->FileName(address.file)));
    }
    keys.owner = run_->source->files();
  }
  Counters& counters = run_->context->counters();
  counters.records_read +=
      std::ssize(block_.addresses) - std::ssize(block_.faults);
  counters.bytes_read += bytes_read;
  return std::move(block_);
}

}  // namespace pipeline::internal
