#include "src/readers/record_rows.h"

#include <utility>

#include "src/base/fail.h"
#include "src/base/url.h"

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
    : run_(&run), block_(NoFields()), values_(run.source->schema()->back(), 0) {
  block_.addresses.reserve(expected_rows);
  values_.ExpectRows(expected_rows);
}

void RecordRows::AddFault(int64_t file, const Bookmark& at,
                          std::optional<int64_t> end_offset) {
  RethrowFailedAllocation();
  Address address = run_->AddressOf(file, at);
  // Do not ask a failing server for the earlier records, just to number this
  // one.
  if (!HandlingDamage() && IsRemote(run_->source->FileName(file)))
    address.avoids_rereading = 1;
  values_.AddRow();
  block_.AppendTombstone(
      address, {.error = run_->source->info().AnnotateCurrent(address),
                .damage = HandlingDamage(),
                .end_offset = end_offset});
}

Block RecordRows::Finish(int64_t bytes_read, size_t passed) && {
  const SourceOp& source = *run_->source;
  block_.schema = source.schema();
  if (block_.schema->size() > 1) {
    ColumnBuilder keys(block_.schema->front(), rows());
    keys.Keep(source.files());
    for (size_t row = 0; row < rows(); ++row) {
      const std::string& name = source.FileName(block_.addresses[row].file);
      source.has_urls() ? keys.CopyBytes(row, RedactUrl(name))
                        : keys.SetBytes(row, name);
    }
    block_.columns.push_back(keys.Finish());
  }
  const Column& values = block_.columns.emplace_back(values_.Finish());
  // So that a few rows pin no large buffer.
  if (values.value_bytes() < passed / 2 ||
      block_.bytes() < values.pinned_bytes() / 4)
    Compact(block_, run_->context->pool());
  Counters& counters = run_->context->counters();
  counters.records_read +=
      std::ssize(block_.addresses) - std::ssize(block_.faults);
  counters.bytes_read += bytes_read;
  return std::move(block_);
}

}  // namespace pipeline::internal
