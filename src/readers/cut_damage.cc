// A piece begins at the first intact record after its cut, so damage near the
// cut moves its start. If the file is repaired, the start moves back, and a
// state saved in between would lose or repeat the records between the two
// starts. So the pieces on both sides of such a cut must fail before they give
// those records.

#include <algorithm>
#include <string>

#include "src/io/file.h"
#include "src/readers/split_reader.h"

namespace pipeline::internal {
namespace {

// Further than a format looks ahead to be sure of a record's start.
constexpr int64_t kLookBackBytes = int64_t{8} << 10;
constexpr size_t kLookBackBlockBytes = size_t{16} << 10;
// In a small file, cuts are so close that damage often hits the very header
// that follows one, which PassedOverHeader() cannot see.
constexpr int64_t kMaxAlwaysCheckedBytes = int64_t{64} << 10;
constexpr int64_t kMaxConfirmedOffset = int64_t{2} << 30;

struct CutFault {
  Bookmark at;
  std::exception_ptr error;
  bool is_damage;
};

// Whether something that looks like a record lies shortly before `start`.
bool PassedOverHeader(const SourceRun& run, int64_t file, int64_t cut,
                      int64_t start, int64_t& bytes_read) {
  const FileInfo info = run.source->Info(file);
  const int64_t end = std::min(start, info.size);
  const int64_t begin = std::max(cut, end - kLookBackBytes / 2);
  if (begin >= end) return false;
  std::string bytes(end - begin, '\0');
  bytes.resize(InputFile(info).ReadAt(begin, bytes));
  bytes_read += std::ssize(bytes);
  for (std::string_view rest = bytes; !rest.empty(); rest.remove_prefix(1)) {
    if (run.source->format().IsPlain(rest)) return true;
  }
  return false;
}

// The first fault among the records from the cut `from` to the offset `to`.
std::optional<CutFault> FirstFault(const SourceRun& run, int64_t file,
                                   int64_t from, int64_t to,
                                   int64_t& bytes_read) {
  Scanner scanner(run.source->format(), run.source->options(),
                  run.context->pool(), kLookBackBlockBytes);
  scanner.set_horizon(0);
  std::optional<CutFault> fault;
  try {
    run.OpenFile(scanner, file);
    scanner.SkipToCut(from);
    while (scanner.is_open() && scanner.Locate().offset < to) scanner.Next();
  } catch (const Error&) {
    fault = {scanner.bookmark(), std::current_exception(), HandlingDamage()};
  }
  bytes_read += scanner.bytes_read();
  return fault;
}

}  // namespace

void SplitReader::CheckCut(int64_t cut, int64_t start) {
  if (!run_.checks_cuts) return;
  const int64_t file = split().file;
  if (run_.source->FileSize(file) > kMaxAlwaysCheckedBytes &&
      !PassedOverHeader(run_, file, cut, start, probed_bytes_))
    return;
  const int64_t from = std::max<int64_t>(cut - kLookBackBytes, 0);
  std::optional<CutFault> fault =
      FirstFault(run_, file, from, start, probed_bytes_);
  if (fault && fault->is_damage) {
    if (cut > kMaxConfirmedOffset) return;
    // What was found may be part of a payload that only looks like records.
    fault = FirstFault(run_, file, 0, start, probed_bytes_);
  }
  if (!fault) return;
  scanner_.Reset(fault->at);
  std::rethrow_exception(fault->error);
}

}  // namespace pipeline::internal
