// A piece begins at the first sound records after its cut, so damage there
// moves its start. Once the file is mended the start moves back, and a state
// saved in between would lose or repeat the records on the way. So the pieces
// on both sides of such a cut must fail before they give any of those.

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

// The first record that cannot be read, if there is one shortly before `cut`,
// or between that and `start`, where the piece was found to begin. Adds to
// `bytes_read`.
std::optional<CutFault> FaultAtCut(const SourceRun& run, int64_t file,
                                   int64_t cut, int64_t start,
                                   int64_t& bytes_read);

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_CUT_DAMAGE_H_
