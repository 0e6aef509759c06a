#include "src/sources/cut_damage.h"

#include <algorithm>

#include "src/sources/record_rows.h"

namespace pipeline::internal {
namespace {

// Further than a format looks ahead to be sure of a record's start.
constexpr int64_t kLookBackBytes = int64_t{8} << 10;
constexpr size_t kLookBackBlockBytes = size_t{16} << 10;
constexpr int64_t kMaxConfirmedOffset = int64_t{2} << 30;

// Among the records from the cut `from` up to the offset `to`.
std::optional<CutFault> FirstFault(const SourceRun& run, int64_t file,
                                   int64_t from, int64_t to,
                                   int64_t& bytes_read) {
  Scanner scanner(run.source->format(), run.source->options(),
                  run.context->pool(), kLookBackBlockBytes);
  scanner.set_horizon(0);
  std::optional<CutFault> fault;
  try {
    run.source->OpenFile(scanner, file);
    scanner.SkipToCut(from);
    while (scanner.is_open() && scanner.Locate().offset < to) scanner.Next();
  } catch (const Error&) {
    fault = {scanner.bookmark(), std::current_exception(), HandlingDamage()};
  }
  bytes_read += scanner.bytes_read();
  return fault;
}

}  // namespace

std::optional<CutFault> FaultAtCut(const SourceRun& run, int64_t file,
                                   int64_t cut, int64_t start,
                                   int64_t& bytes_read) {
  const int64_t from = std::max<int64_t>(cut - kLookBackBytes, 0);
  std::optional<CutFault> fault =
      FirstFault(run, file, from, start, bytes_read);
  if (!fault || !fault->is_damage) return fault;
  if (cut > kMaxConfirmedOffset) return std::nullopt;
  // What was found may be part of a payload that only looks like records.
  return FirstFault(run, file, 0, start, bytes_read);
}

}  // namespace pipeline::internal
