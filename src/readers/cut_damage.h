// A piece begins at the first intact record after its cut, so damage near the
// cut moves its start. If the file is repaired, the start moves back, and a
// state saved in between would lose or repeat the records between the two
// starts. So the pieces on both sides of such a cut must fail before they give
// those records.

#ifndef PIPELINE_READERS_CUT_DAMAGE_H_
#define PIPELINE_READERS_CUT_DAMAGE_H_

#include <cstdint>
#include <exception>
#include <optional>

#include "src/readers/scanner.h"
#include "src/readers/source.h"

namespace pipeline::internal {

struct CutFault {
  Bookmark at;
  std::exception_ptr error;
  bool is_damage;
};

// The first unreadable record that lies shortly before `cut`, or between `cut`
// and `start`, where the piece was found to begin. Adds to `bytes_read`.
std::optional<CutFault> FaultAtCut(const SourceRun& run, int64_t file,
                                   int64_t cut, int64_t start,
                                   int64_t& bytes_read);

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_CUT_DAMAGE_H_
