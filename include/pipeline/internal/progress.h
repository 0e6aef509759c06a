// How far slow work has come. This is not part of the public API.

#ifndef PIPELINE_INTERNAL_PROGRESS_H_
#define PIPELINE_INTERNAL_PROGRESS_H_

#include <cstdint>

namespace pipeline::internal {

enum class SlowWork : uint8_t { kIndexing, kCounting };

struct Progress {
  int64_t bytes = 0;        // Read so far.
  int64_t total_bytes = 0;  // Roughly. 0 if it is not known.
  int64_t elements = 0;
};

// The sum over all such work that is under way in this process.
Progress ProgressOf(SlowWork work);

}  // namespace pipeline::internal

#endif  // PIPELINE_INTERNAL_PROGRESS_H_
