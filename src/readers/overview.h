// What sources supply to include/pipeline/internal/overview.h.

#ifndef PIPELINE_READERS_OVERVIEW_H_
#define PIPELINE_READERS_OVERVIEW_H_

#include <cstdint>
#include <optional>

#include "pipeline/internal/overview.h"
#include "src/engine/op_traits.h"

namespace pipeline::internal {

class SourceOp;

// A source that reads files, but is no SourceOp.
class HasFiles {
 public:
  virtual FileSummary SummaryOfFiles() const = 0;

 protected:
  ~HasFiles() = default;
};

// The number of records in the source's stored index, if there is a fresh one.
std::optional<int64_t> RecordsInStoredIndex(const SourceOp& source);

// What an index says of a rank's rows, but only on a thread that is inside
// LengthsFromIndexes(). Elsewhere lengths decide orders and what ranks agree
// on, which must not depend on whether an index happens to exist.
std::optional<int64_t> IndexedLength(const SourceOp& source, ShardSpec rank);

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_OVERVIEW_H_
