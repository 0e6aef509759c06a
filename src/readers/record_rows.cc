#include "src/readers/record_rows.h"

#include <deque>
#include <utility>

#include "src/base/fail.h"
#include "src/data/compact.h"
#include "src/io/io_threads.h"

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
  RethrowFailedAllocation();
  const Address address = run_->AddressOf(file, at);
  // A server that fails is not asked for the records before, to number this
  // one.
  std::optional<StopScope> no_waiting;
  if (!HandlingDamage()) {
    std::stop_source stop;
    stop.request_stop();
    no_waiting.emplace(stop.get_token());
  }
  block_.AppendTombstone(
      address, {.error = run_->source->info().AnnotateCurrent(address),
                .damage = HandlingDamage(),
                .end_offset = end_offset});
}

Block RecordRows::Finish(int64_t bytes_read, size_t passed) && {
  values_->owner = MergeOwners(std::move(owners_));
  if (block_.columns.size() > 1) {
    Column& keys = block_.columns[0];
    keys.cells.clear();
    const auto redacted = run_->source->has_urls()
                              ? std::make_shared<std::deque<std::string>>()
                              : nullptr;
    for (const Address& address : block_.addresses) {
      const std::string& name = run_->source->FileName(address.file);
      keys.cells.push_back(Cell::OfBytes(
          redacted ? redacted->emplace_back(RedactUrl(name)) : name));
    }
    keys.owner = redacted ? Owner(redacted) : run_->source->files();
  }
  // So that a few rows pin no large buffer.
  if (values_->bytes < passed / 2 || block_.bytes() < values_->pinned / 4)
    Compact(block_, run_->context->pool());
  Counters& counters = run_->context->counters();
  counters.records_read +=
      std::ssize(block_.addresses) - std::ssize(block_.faults);
  counters.bytes_read += bytes_read;
  return std::move(block_);
}

}  // namespace pipeline::internal
